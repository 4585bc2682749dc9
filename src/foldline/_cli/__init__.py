"""The `foldline` command. Each command imports what it needs when it runs, so help is instant."""

from foldline._cli import memory, programs, store
from foldline._cli.entry import app, main
from foldline._cli.replay import command as replay

__all__ = ["app", "main"]

app.command()(programs.serve)
# Arguments after the agent's name go to the agent, with or without "--".
app.command(context_settings={"allow_interspersed_args": False})(programs.run)
app.command()(programs.start)
app.command()(programs.stop)
app.command()(programs.status)
app.command()(programs.setup)
app.command()(replay.replay)
app.command()(programs.doctor)
app.command()(programs.inspect)
app.command()(store.stats)
app.command("list")(store.list_conversations)
app.command()(store.pins)
app.command()(store.compact)
app.command()(store.forget)
app.add_typer(memory.app, name="memory")
app.command()(store.export)
app.command()(store.gc)
app.command()(programs.worker)
app.command()(programs.chat)
app.command()(programs.acp)
app.command()(programs.mcp)
