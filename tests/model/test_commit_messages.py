import pytest

from crawler.model.commits import parse_message

RESOLVED = "Pull Request resolved: https://github.com/pytorch/pytorch/pull/"


@pytest.mark.parametrize(
    ("text", "pull_request", "about", "is_revert"),
    [
        ("Fix #5 at last", None, set(), False),
        (f"Fix (#5) (#6)\n\n{RESOLVED}4\n{RESOLVED}6\n", 6, {6}, False),
        (f"Fix (#6) (#9)\r\n\r\n{RESOLVED}6\r\n", 9, {6, 9}, False),
        ("[release/2.9] Cherry-pick of #6 (#9)", 9, {6, 9}, False),
        ('Revert "Fix "it" (#6)"', None, {6}, True),
        (f'Back out "Fix (#6)" (#9)\n\n{RESOLVED}9', 9, {6}, True),
        ('Revert "Revert "Fix (#6)""', None, {6}, False),
        ('Reapply "Fix (#6)"', None, {6}, False),
        ('Revert "Reapply "Fix (#6)""', None, {6}, True),
        ("Revert to the old kernel (#9)", 9, {9}, False),
        ("", None, set(), False),
    ],
)
def test_what_a_message_is_about(text, pull_request, about, is_revert):
    assert parse_message(text)[1:4] == (pull_request, about, is_revert)
