"""Write the table of counterparts in docs/migrating.md, from the converter's own rules."""

from pathlib import Path

from augreg.conversion.rules import RULES

PAGE = Path(__file__).parents[1] / "docs" / "migrating.md"
HEADER = "| theirs | augreg | what differs |\n|---|---|---|\n"


def table() -> str:
    """Rules with the same counterpart and note share a row."""
    rows: dict[tuple[str, str], list[str]] = {}
    for name, rule in sorted(RULES.items(), key=lambda item: (not item[1].becomes, item[1].becomes, item[0])):
        rows.setdefault((rule.becomes, rule.note), []).append(name)
    return HEADER + "".join(
        f"| {_code(names)} | {_code(becomes.split(', ')) if becomes else 'nothing'} | {note} |\n"
        for (becomes, note), names in rows.items()
    )


def _code(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text("utf-8").partition(HEADER)[0] + table(), "utf-8")
