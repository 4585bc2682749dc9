"""qwen-code. A model's own base URL outranks the flag, the variable and the settings, in turn."""

import copy
import json
import re
import sys
from pathlib import Path

from foldline._base.errors import FoldlineError
from foldline._base.jsonutil import Json, as_dict, as_dicts, as_text
from foldline._cli.launch.base import (
    IF_GONE,
    PLAIN_URL,
    START_HOOK,
    Invocation,
    Launch,
    read_config,
    refuse_dotenv,
    unknown,
    with_hooks,
)

_BASE_URL, _MODELS = "OPENAI_BASE_URL", "modelProviders"
_SYSTEM = {
    "darwin": "/Library/Application Support/QwenCode",
    "win32": "C:/ProgramData/qwen-code",
}.get(sys.platform, "/etc/qwen-code")
# With neither a screen nor an editor, qwen-code drops a stopped prompt's reason and exits with 0.
# So the hook writes to qwen-code's own standard error, and ends it.
_HOOK = (
    f'why=$({START_HOOK} 2>&1) || {{ [ $? = 2 ] || why="$why. {IF_GONE}"; echo "$why" >&2; '
    'exec 2>/dev/null; { stty -a </dev/tty; ps -o args= -p $PPID; } | grep -qwE -e "-icanon|'
    '--(experimental-)?acp" || { echo "$why" >>/proc/$PPID/fd/2 || echo "$why" >/dev/tty; '
    "kill -HUP $PPID; }; exit 2; }"
)


def invocation(launch: Launch) -> Invocation:
    user, project = read_config(user_file(launch)), read_config(Path(".qwen/settings.json"))
    system_file = launch.folder("QWEN_CODE_SYSTEM_SETTINGS_PATH", f"{_SYSTEM}/settings.json")
    system = read_config(system_file)
    if project.get(_MODELS) not in (None, {}, user.get(_MODELS)):
        raise FoldlineError(
            f"This project's qwen-code settings have {_MODELS}, which `run` cannot redirect. "
            "Move them to your own settings, or give them a base URL from `foldline start`."
        )
    _refuse_http_proxy(launch, user | project | system)
    models = copy.deepcopy(as_dict(user.get(_MODELS)) | as_dict(system.get(_MODELS)))
    login = launch.flag("--auth-type") or (_auth(user) | _auth(project)).get("selectedType")
    login, named = login or "openai", as_dict(user.get("model")) | as_dict(project.get("model"))
    model = launch.flag("--model", "-m") or named.get("name") or launch.environ.get("OPENAI_MODEL")
    listed = any(each.get("id") == model for each in as_dicts(models.get(login)))
    flags = launch.flags("--openai-base-url", "--openaiBaseUrl")
    upstream = launch.upstream or launch.environ.get(_BASE_URL)
    if not (upstream or listed or flags):
        upstream = _from_settings(user_file(launch).parent, user, project)
    # If any call may bypass the proxy, it must go on compacting.
    movable, count = _movable(models), sum(len(as_dicts(each)) for each in models.values())
    sole = launch.folds and (listed or login == "openai") and len(movable) == count
    args, variables = list(launch.args), {}
    if upstream:
        variables[_BASE_URL] = launch.through(upstream, sole=sole)
    for end, url in flags:
        args[end - 1] = args[end - 1].removesuffix(url) + launch.through(url, sole=sole)
    for each in movable:
        each["baseUrl"] = launch.through(each["baseUrl"], sole=sole)
    defaults = read_config(
        launch.folder(
            "QWEN_CODE_SYSTEM_DEFAULTS_PATH", f"{system_file.parent}/system-defaults.json"
        )
    )
    if sole:
        never = {"chatCompression": {"contextPercentageThreshold": 0}}
        defaults["model"] = as_dict(defaults.get("model")) | never
    # The system's settings outrank the user's, which outrank the system's defaults.
    for name, settings in (("SETTINGS", system | {_MODELS: models}), ("DEFAULTS", defaults)):
        (file := launch.scratch / f"{name}.json").write_text(json.dumps(settings))
        variables[f"QWEN_CODE_SYSTEM_{name}_PATH"] = str(file)
    return Invocation(args, variables)


def user_file(launch: Launch) -> Path:
    return launch.folder("QWEN_HOME", "~/.qwen") / "settings.json"


def set_up(launch: Launch, settings: Json) -> Json:
    """Only the file's own base URLs change, so no key goes anywhere new."""
    _refuse_http_proxy(launch, settings)
    movable = _movable(as_dict(settings.get(_MODELS)))
    movable += [auth] if _is_plain(auth := _auth(settings)) else []
    if launch.upstream or not movable:
        raise FoldlineError(
            f"`setup qwen` takes its upstreams from {user_file(launch)} alone. Set "
            f"security.auth.baseUrl or {_MODELS} there, and give no --upstream."
        )
    for each in movable:
        each["baseUrl"] = launch.through(each["baseUrl"])
    if launch.environ.get(_BASE_URL):
        print(f"Unset {_BASE_URL}: it outranks security.auth.baseUrl, and so bypasses Foldline.")
    return with_hooks(settings, _HOOK)


def _refuse_http_proxy(launch: Launch, settings: Json) -> None:
    """qwen-code ignores NO_PROXY, and only a proxy on this machine can reach ours."""
    variables = map(launch.environ.get, ("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"))
    url = next(filter(None, (launch.flag("--proxy"), settings.get("proxy"), *variables)), "")
    if as_text(url).strip() and not re.search(r"(^|[/@])(127\.0\.0\.1|localhost):", url):
        raise FoldlineError(
            "qwen-code would send its calls for Foldline, and their key, to your HTTP proxy. Set "
            f'"proxy": " " in {user_file(launch)} to stop that. Foldline follows HTTPS_PROXY, but '
            "qwen-code's web tools will then go direct."
        )


def _from_settings(home: Path, user: Json, project: Json) -> str:
    folders = (Path.cwd(), *Path.cwd().parents)
    refuse_dotenv([_BASE_URL], *folders, *(each / ".qwen" for each in folders), home, Path.home())
    upstream = as_text(_auth(user).get("baseUrl"))
    if not upstream or _auth(project).get("baseUrl", upstream) != upstream:
        raise unknown("qwen-code's base URL is not known")
    return upstream


def _auth(settings: Json) -> Json:
    return as_dict(as_dict(settings.get("security")).get("auth"))


def _movable(models: Json) -> list[Json]:
    """The models that have a base URL, and a format that Foldline folds."""
    folded = (*as_dicts(models.get("openai")), *as_dicts(models.get("anthropic")))
    return list(filter(_is_plain, folded))


def _is_plain(entry: Json) -> bool:
    return bool(PLAIN_URL.fullmatch(as_text(entry.get("baseUrl"))))
