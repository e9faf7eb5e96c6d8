"""Requirements files, laid out in the many ways that pip reads alike."""

from hypothesis import strategies as st

VARIABLES = {
    "V": "2.9.0.dev20250101",
    "DIR": "sub",
    "PASSWORD": "hunter2",
    "OPTIONS": "--pre --trusted-host other.example",
}
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]
BETWEEN = [
    "",
    "  ",
    "# Räder",
    "# wheels are in C:\\wheels\\",
    "# torch-nightlies pin --latest moves these",
    "# torch-nightlies pin",
    "  # torch==2.9.0.dev20250101",
]


@st.composite
def written(draw, lines, breaks="anywhere"):
    """With comments, indents and continuations, and one kind of line end."""
    text = []
    for line in draw(lines):
        text += draw(st.lists(st.sampled_from(BETWEEN), max_size=2))
        places = [
            place
            for place in range(1, len(line))
            if line[place] != "#" and (breaks == "anywhere" or line[place:].startswith(breaks))
        ]
        if places and draw(st.booleans()):
            place = draw(st.sampled_from(places))
            text.append(line[:place] + "\\")
            line = line[place:]
        elif draw(st.booleans()):
            line = f"  {line}"
        text.append(line + draw(st.sampled_from(["", " ", "  # why", "\t# -r other.txt"])))
    ending = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    return ending.join(text) + draw(st.sampled_from(["", ending]))
