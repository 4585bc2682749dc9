"""The `foldline` command. Each command imports what it needs when it runs, so help is instant."""

from foldline._cli import chat, doctor, inspect, memory, run, serve, store
from foldline._cli.entry import app, main
from foldline._cli.mcp import command as mcp
from foldline._cli.replay import command as replay

__all__ = ["app", "main"]

app.command()(serve.serve)
# Arguments after the agent's name go to the agent, with or without "--".
app.command(context_settings={"allow_interspersed_args": False})(run.run)
app.command()(replay.replay)
app.command()(doctor.doctor)
app.command()(inspect.inspect)
app.command()(store.stats)
app.command("list")(store.list_conversations)
app.command()(store.compact)
app.command()(store.forget)
app.add_typer(memory.app, name="memory")
app.command()(store.export)
app.command()(store.gc)
app.command()(serve.worker)
app.command()(chat.chat)
app.command()(chat.acp)
app.command()(mcp.mcp)
