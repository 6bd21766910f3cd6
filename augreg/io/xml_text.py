"""XML from users' files, held to the limits of a config."""

from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from augreg.core import limits
from augreg.io.files import PathLike


def parse(path: PathLike) -> Element:
    """The root element, without attributes. Entities are refused, so that nothing expands and no other file is read."""
    with Path(path).open("rb") as file:
        content = file.read(limits.MAX_CONFIG_BYTES + 1)
    if len(content) > limits.MAX_CONFIG_BYTES:
        raise ValueError(
            f"{path}: larger than the limit of {limits.MAX_CONFIG_BYTES >> 20} MiB for an XML file"
        )
    builder, parser = TreeBuilder(), expat.ParserCreate()
    depth = count = 0

    def start(tag: str, _: object) -> None:
        nonlocal depth, count
        depth, count = depth + 1, count + 1
        if depth > limits.MAX_CONFIG_DEPTH:
            raise ValueError(f"nested more than {limits.MAX_CONFIG_DEPTH} levels deep")
        if count > limits.MAX_CONFIG_VALUES:
            raise ValueError(f"more than {limits.MAX_CONFIG_VALUES:,} values")
        builder.start(tag.lower(), {})

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"entities such as {name!r} are not allowed; write the plain value")

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler, parser.buffer_text = (
        builder.data,
        refuse_entity,
        True,
    )
    try:
        parser.Parse(content.lstrip(), True)
    except expat.ExpatError as error:
        hint = ". Save it as UTF-8, with & written as &amp;" * ("invalid token" in str(error))
        raise ValueError(
            f"{path}, line {error.lineno}: not valid XML: {expat.ErrorString(error.code)}{hint}"
        ) from None
    except (ValueError, LookupError) as error:
        raise ValueError(f"{path}, line {parser.CurrentLineNumber}: {error}") from None
    return builder.close()
