"""Files that the audit writes for its advice to name, such as the terms for --swap."""

from dataclasses import dataclass
from itertools import count
from pathlib import Path

from unshortcut._files import PathLike, atomic_write, cache_folder, make_cache_folder


@dataclass(frozen=True)
class Drafts:
    page: PathLike | None = None  # they go beside it; with no page, into the cache

    def write(self, name: str, text: str) -> str:
        """The path of a file with this text. No file is ever replaced: the user may have edited it.

        Beside `audit.html`, the name `terms.txt` gives `audit-terms.txt`, then `audit-terms-2.txt`.
        """
        page = Path(self.page or cache_folder("drafts") / "audit")
        if not self.page:
            make_cache_folder(page.parent)
        content, first = text.encode(), page.with_name(f"{page.stem}-{name}")
        paths = (first.with_stem(f"{first.stem}-{n}") if n > 1 else first for n in count(1))
        path = next(path for path in paths if _is_free_for(path, content))
        if not path.exists():
            with atomic_write(path) as partial:
                partial.write_bytes(content)
        return str(path)


def _is_free_for(path: Path, content: bytes) -> bool:
    if path.is_file():
        return path.stat().st_size == len(content) and path.read_bytes() == content
    return not (path.exists() or path.is_symlink())
