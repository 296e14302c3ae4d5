"""An MCP server on stdio that keeps notes in its process, and in a file."""

import sys
from pathlib import Path

from fastmcp import FastMCP

server = FastMCP("notes")
kept: list[str] = []
file = Path(sys.argv[1])


@server.tool
def keep(text: str) -> str:
    """Keeps a note."""
    kept.append(text)
    file.write_text(text)
    return "kept"


@server.tool
def recall() -> str:
    """Returns the notes in memory."""
    return f"notes: {kept}"


@server.tool
def read() -> str:
    """Returns the note on disk."""
    return file.read_text() if file.exists() else "no file"


server.run(show_banner=False)
