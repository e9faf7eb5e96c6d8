"""The number that `--measure output` reads is the one that a person would."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.commands.bisect.measure.printed_number import UnusableOutputError, last_number


@pytest.mark.parametrize(
    ("output", "value"),
    [
        ("warm-up 3\ntook 12.5ms\ndone\n", 12.5),
        ("It took 12.5.", 12.5),
        ("It took 12.", 12),
        ("running...5", 5),
        ("loss=-1.5E-3", -0.0015),
        ("\N{MINUS SIGN}4", -4),
        ("epochs 3-5", 5),
        ("--- 7 ---", 7),
        ("peak: 1,234,567.5 bytes", 1234567.5),
        ("1_000", 1000),
        ("run,0.5,123", 123),
        ("12,5000", 5000),
        (".5", 0.5),
        ("0", 0),
        ("\x1b[1;32m42\x1b[0m\x1b[2K\r\n", 42),
        ("10%\r100%\r8.5 it/s", 8.5),
        ("12.5 ms (p50, float32, x86_64, v2.1)", 12.5),
        ("12.5 on torch 2.13.0.dev20260413+cu130 at 2026-04-13 12:30:01,123", 12.5),
        ("tensor(1.e-05, device='cuda:0', grad_fn=<MeanBackward0>)", 1e-5),
        ("np.float64(1.5)", 1.5),
        ("nan\n3 inferences, info at 0x7f12", 3),
        ('{"seconds":0.25}', 0.25),
    ],
)
def test_the_last_number(output, value):
    assert last_number(output).value == value


@given(
    st.floats(allow_nan=False, min_value=-1e300, max_value=1e300),
    st.sampled_from(["", "f", ",.2f", "e", "g", "+.3E", ",.0f", "_.1f"]),
    st.sampled_from(["", "step 3: ", "x=", "(", "\x1b[31m", "1.5\n", "[1, "]),
    st.sampled_from(["", ".", "ms", " s.\n", "%", "x", "]\r\n", "\x1b[0m", "\nok\n"]),
)
def test_whatever_python_formats_is_read_back(value, style, before, after):
    text = format(value, style)
    assert last_number(before + text + after).value == float(text.replace(",", ""))


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ("", "printed nothing"),
        ("all done in float32", "no number"),
        ("step 3 loss nan", "is nan"),
        ("1.5\n-Infinity\n", "is -Infinity"),
        ("1e999", "not finite"),
        ("loss 0.3, took 0:00:01.25", "0:00:01.25, which is not a plain number"),
    ],
)
def test_no_usable_number_names_the_cause(output, cause):
    with pytest.raises(UnusableOutputError, match=cause):
        last_number(output)


@pytest.mark.parametrize(
    ("output", "unit", "value"),
    [
        ("990 usec per loop", "msec", 0.99),
        ("1.5GiB", "MiB", 1536),
        ("3 ms", "MB", 3),
        ("3", "s", 3),
    ],
)
def test_a_unit_that_changes_between_runs_is_converted(output, unit, value):
    assert last_number(output).in_unit(unit) == pytest.approx(value)
