"""Settings are stored as text, so a class, a function or an argument that is given in Python gets a name.

What another process can import is named `module:name`. Anything else, such as a lambda, gets a name that
ends in a random tag, and that only this process can look up.
"""

import ast
import functools
import hashlib
import inspect
import re
import secrets
import site
import sys
import sysconfig
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from hogwild.imports import import_user_module
from hogwild_envs.errors import InputError

PYTHON = "python:"  # begins an argument that TOML cannot hold
_TAG = re.compile(r"#[0-9a-f]{12}\b")
_PATH = re.compile(r"Path\((.*)\)", re.DOTALL)
_OUR_PACKAGES = ("hogwild", "hogwild_envs", "hogwild_driver")

_unnamed: dict[str, Any] = {}  # by tagged name


def name_of(code: Any) -> Any:
    """The name of a class or a function. Anything else is left for its setting to judge."""
    if not callable(code):
        return code
    is_plain_partial = isinstance(code, functools.partial) and not code.args and inspect.isclass(code.func)
    if is_plain_partial and _is_importable(code.func) and _is_literal(code.keywords):
        arguments = ", ".join(f"{key}={value!r}" for key, value in code.keywords.items())
        return f"{name_of(code.func)}({arguments})"
    inner = code.func if isinstance(code, functools.partial) else code
    name = f"{getattr(inner, '__module__', '')}:{getattr(inner, '__name__', type(inner).__name__)}"
    return name if _is_importable(code) else _tagged(name, code)


def names_of(given: Any) -> Any:
    return tuple(map(name_of, given)) if isinstance(given, tuple) else name_of(given)


def find(name: str, setting: str, base: type | tuple[type, ...], wanted: str) -> Any:
    """The subclass of `base`, or the user's own function, that `module:name` or `module:name(a=1)` names.

    A checkpoint may be a stranger's, so a name can never call just any function that is installed.
    """
    if is_tagged(name):
        return _look_up(name, setting)
    path, bracket, arguments = name.partition("(")
    module, colon, attribute = path.strip().partition(":")
    if not colon:
        raise InputError(f"{setting} {name}: name it as module:Class.")
    found: Any = getattr(import_user_module(module, f"{setting} {name}"), attribute, None)
    if not (issubclass(found, base) if inspect.isclass(found) else _is_users_function(found)):
        cure = " Only the script that defines it can use that name; move it to a module." * (
            module == "__main__"
        )
        raise InputError(f"{setting} {name}: {module} has no {wanted} called {attribute!r}.{cure}")
    if not bracket:
        return found
    try:
        call: Any = ast.parse(f"f({arguments}", mode="eval").body
        if call.args:
            raise ValueError
        return functools.partial(found, **{word.arg: ast.literal_eval(word.value) for word in call.keywords})
    except (SyntaxError, ValueError, TypeError, AttributeError):
        raise InputError(
            f"{setting} {name}: give plain values by name, as in {path}(size=4, mode='a')."
        ) from None


def stored_arguments(arguments: Any) -> Any:
    """Keyword arguments in a form that a TOML file and a checkpoint give back unchanged."""
    if not isinstance(arguments, Mapping):
        return arguments
    return {key: _stored(value) for key, value in arguments.items()}


def live_arguments(arguments: Mapping[str, Any], setting: str) -> dict[str, Any]:
    """The inverse of `stored_arguments`."""
    return {key: _live(value, f"{setting} {key}") for key, value in arguments.items()}


def are_namesakes(old: Any, new: Any) -> bool:
    """Whether two settings differ only in their tags, as when a script is run again."""
    return old == new or _TAG.sub("", repr(old)) == _TAG.sub("", repr(new))


def is_tagged(name: str) -> bool:
    return _TAG.search(name) is not None


def _stored(value: Any) -> Any:
    if type(value).__module__ == "numpy" and getattr(value, "shape", None) == ():
        value = value.item()
    if _fits_toml(value):
        return value
    if isinstance(value, Path):
        return f"{PYTHON}Path({str(value)!r})"
    return PYTHON + (repr(value) if _is_literal(value) else _tagged(type(value).__name__, value))


def _live(value: Any, setting: str) -> Any:
    if not (isinstance(value, str) and value.startswith(PYTHON)):
        return value
    text = value.removeprefix(PYTHON)
    if is_tagged(text):
        return _look_up(text, setting)
    try:
        path = _PATH.fullmatch(text)
        return Path(ast.literal_eval(path[1])) if path else ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError):
        raise InputError(f"{setting} is {value!r}; follow {PYTHON} with a value such as None.") from None


def _fits_toml(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and _fits_toml(part) for key, part in value.items())
    return all(map(_fits_toml, value)) if type(value) is list else type(value) in (bool, int, float, str)


def _is_literal(value: Any) -> bool:
    try:
        return type(copy := ast.literal_eval(repr(value))) is type(value) and copy == value
    except (SyntaxError, ValueError):
        return False


def _is_importable(code: Any) -> bool:
    module = sys.modules.get(getattr(code, "__module__", ""))
    is_there = getattr(module, getattr(code, "__name__", ""), None) is code
    return is_there and (inspect.isclass(code) or _is_users_function(code))


def _is_users_function(code: Any) -> bool:
    if not inspect.isfunction(code) or code.__module__.partition(".")[0] in _OUR_PACKAGES:
        return False
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    installed = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    if file is None:  # a notebook has none
        return code.__module__ == "__main__"
    return not any(Path(file).resolve().is_relative_to(Path(folder).resolve()) for folder in installed)


def _tagged(label: str, value: Any) -> str:
    name = next((name for name, known in _unnamed.items() if known is value), None)
    _unnamed[name := name or f"{label}-{_fingerprint(value)}#{secrets.token_hex(6)}"] = value
    return name


def _fingerprint(value: Any) -> str:
    """Of the constants that it is bound to, so that a resume with other ones is refused."""
    bound = [value]
    if isinstance(value, functools.partial):
        bound = [*value.args, *value.keywords.items(), *value.keywords.values()]
    elif inspect.isfunction(value):
        bound = [*(value.__defaults__ or ()), *inspect.getclosurevars(value).nonlocals.values()]
    constants = [
        part.tolist() if type(part).__module__ == "numpy" and hasattr(part, "tolist") else part
        for part in bound
        if type(part).__module__ == "numpy" or (isinstance(part, Hashable) and _is_literal(part))
    ]
    return hashlib.sha256(repr(constants).encode()).hexdigest()[:6]


def _look_up(name: str, setting: str) -> Any:
    if name not in _unnamed:
        raise InputError(
            f"{setting} was {_TAG.sub('', name)}, which only the program that gave it can find. Give it "
            "again from Python, or move it to the top level of a module of your own."
        )
    return _unnamed[name]
