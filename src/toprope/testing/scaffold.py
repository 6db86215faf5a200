"""`toprope new`: writes a working operator from the templates beside this file."""

import keyword
import re
from pathlib import Path

from jinja2 import StrictUndefined, Template

from toprope.errors import UsageError
from toprope.runtime.definitions import snake_case

_TEMPLATES = Path(__file__).with_name("templates")
_MAX_NAME_LENGTH = 100
# Names that the templates, or C++ itself, have taken.
_TAKEN = re.compile(
    "asc|np|toprope|values|op_def|ops|ge|gert|std|main|half|auto|bool|char|short|int|long|float|double|void|signed|"
    "unsigned|const|constexpr|static|extern|inline|volatile|register|struct|union|enum|template|typename|typedef|"
    "namespace|using|operator|new|delete|this|sizeof|switch|case|default|do|goto|throw|catch|true|false|nullptr|"
    "public|private|protected|virtual|friend|explicit|export|mutable|asm|xor|compl|bitand|bitor|(and|or|xor|not)_eq"
)


def create(given: Path, *, cxx: bool) -> Path:
    """Returns the new file or folder. Nothing that exists is overwritten."""
    stem = given.name.removesuffix(".py")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", stem) or len(stem) > _MAX_NAME_LENGTH:
        raise UsageError(
            f"an operator's name is up to {_MAX_NAME_LENGTH} English letters, digits and underscores, and starts with "
            f"a letter, as in my_add or MyAdd; {stem!r} is not"
        )
    type_name = "".join(word[:1].upper() + word[1:] for word in re.split("[_-]", stem))
    name = snake_case(type_name)  # CANN derives the kernel's name from the type in this way
    if keyword.iskeyword(name) or _TAKEN.fullmatch(name):
        raise UsageError(f"{name} has another meaning in Python or C++; try {name}_custom")
    target = given.with_name(stem if cxx else f"{stem}.py")
    if target.is_symlink() or (target.exists() and not (cxx and target.is_dir() and not any(target.iterdir()))):
        raise UsageError(f"{target} exists already")
    source = _TEMPLATES / ("cxx" if cxx else "python")
    for template in source.rglob("*.jinja"):
        inside = str(template.relative_to(source).with_suffix("")).replace("NAME", name)
        path = target / inside if cxx else target
        text = Template(template.read_text("utf-8"), undefined=StrictUndefined, keep_trailing_newline=True)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text.render(name=name, type=type_name, target=target.name), "utf-8")
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return target
