"""Which number in a command's output is its result, and whether more or less of it is better."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

_LOWER_IS_BETTER = (
    "loss|losses|err|error|errors|cost|objective|regret|deviance|entropy|crossentropy|logloss|nll"
    "|r?mse|r?msle|mae|s?mape|brier|perplexity|ppl|wer|cer|fid|aic|bic"
)
_HIGHER_IS_BETTER = (
    r"acc|accuracy|auc|auroc|auprc|roc|ap|map|f\d|r2|r²|precision|recall|kappa|mcc|m?iou|dice|bleu"
    r"|rouge\w*|ndcg|mrr|psnr|ssim|reward|likelihood|loglik|top\d+|throughput|profit|sharpe|gini"
)
# Someone may tune these, but more often they are a remark after the result.
_RESOURCES = "time|runtime|latency|duration|seconds|secs?|ms|minutes|memory|size|bytes|[kmg]b"
_COUNTERS = "epochs?|steps?|iter|iterations?|batch|fold|round"
_BOOKKEEPING = f"{_COUNTERS}|elapsed|took|seed|code|status|pid"
# With one of these, a name such as `std error` or `errors` is about the result or the run.
_REMARKS = "std|stdev|stddev|standard|sd|se|sem|ci|errors|warnings|count|scale|weight"
_RESULTS = "score|result|fitness|metric"
_PLAIN_LOSS = re.compile("(?:the )?(?:final |best )?(?:loss|objective)")

_NUMBER = r"[-+]?(?:(?:\d++(?:\.\d++)?+|\.\d++)(?:e[-+]?\d++)?+|nan|inf(?:inity)?)"
# Lengths are bounded, or a long line would take quadratic time.
_WORD = r"[^\W\d][\w./@^-]{0,80}+(?:'s)?"
# `val_loss: 0.3`, `'top1'=91%`, `final loss is 0.3`, `mse (test): tensor(0.3)` or `| f1 | 0.3 |`.
_NAMED_NUMBER = re.compile(
    rf"(?<![\w./@])((?:1 ?- ?)?{_WORD}(?: {_WORD}){{0,4}}?(?: \([^()]{{1,20}}\))?)"
    rf"(?:['\"]?\s*+[:=|│]\s*+|(?: is| of| was)?\s++)(?:[\w.]{{1,20}}\()?['\"]?"
    rf"({_NUMBER})(?![^\W\d])([/:.,]\d)?",
    re.IGNORECASE,
)
# `loss: 0.3`, `accuracy=0.9` or `final loss 0.3`, but not `finished epoch 10`.
_RESULT_LINE = re.compile(r"(?:([^:=,]*?)[:=]|(\D*loss)\s)\s*(\S+)", re.IGNORECASE)
# A line such as `Validation accuracy:`, which names the number on the next.
_HEADING = re.compile(r"([^:=,]{1,80})[:=]")
# `epoch 3/10`, `"step": 3` or `[3]`. Not a batch or a fold, whose count starts again.
_STEP = re.compile(r"\b(?:epoch|step|iter|iteration|round)\W{0,4}(\d{1,12})|^\[(\d{1,12})\]", re.I)
_UNNAMED = "a number with no name"
_NAMES_SHOWN = 8
_LOG_REPEATS = 3  # a name that is printed so often follows the training, and is no summary
_ROUNDING = 0.01  # a result is often printed twice, once with few digits


class AmbiguousResult(Exception):
    """Only the user can say which number is meant, or in which direction."""


def higher_is_better(name: str) -> bool | None:
    """None if the name does not show it. A time or a size is to be kept low."""
    if _mentions(name, _LOWER_IS_BETTER):
        higher = False
    elif _mentions(name, _HIGHER_IS_BETTER):
        higher = True
    else:
        is_rate = _mentions(name, "per") or "/" in name
        return False if _mentions(name, _RESOURCES) and not is_rate else None
    is_negated = _mentions(name, "neg|negative|minus") or bool(re.match(r"\s*1?\s*-", name))
    return higher != is_negated


def read_metric(metric: str, streams: Iterable[Iterable[str]]) -> float:
    """The last value printed under this name, in the first of the streams that has one."""
    seen: list[str] = []
    for lines in streams:
        numbers = _named_numbers(lines)
        seen += numbers
        if (value := _value_of(metric, numbers)) is not None:
            return value
    printed = f"Pass --metric with one of {_listed(seen)}" if seen else "Print `NAME: NUMBER`"
    raise AmbiguousResult(f"the command printed no single number named {metric!r}. {printed}.")


def read_progress(line: str, names: list[str]) -> tuple[float | None, dict[str, float]]:
    """The step that a line of a training log counts, if any, and its values of these names."""
    numbers = _named_numbers([line])
    values = {name: value for name in names if (value := _value_of(name, numbers)) is not None}
    counter = _STEP.search(line) if values else None
    return (int(counter[1] or counter[2]) if counter else None), values


def read_record(output: list[str]) -> dict[str, Any]:
    """The JSON object that is the last line of `output`. Empty if there is none."""
    return _json_object(output[-1].strip()) if output else {}


def read_last_line(output: list[str]) -> float | None:
    """The one number on the last line of `output`."""
    return _last_result(output)[1]


def check_last_line(output: list[str], errors: list[str], maximize: bool | None) -> None:
    """Raise `AmbiguousResult` if the last line may not be the result, or its direction is unknown.

    `maximize` is None if the user gave no direction.
    """
    if not output:
        return
    name, value = _last_result(output)
    printed = list(_named_numbers([*errors, *output]))
    if value is None:
        if any(map(_is_metric, printed)):
            raise AmbiguousResult(
                f"the last line of output is not one number: {output[-1].strip()[:200]!r}. "
                f"Pass --metric with one of {_listed(printed)}."
            )
        return
    others = [other for other in printed if _words(other) != _words(name)]
    summaries = _summaries(output[:-1])
    if not name:  # it may repeat a number that has a name
        repeated = [n for n, v in summaries.items() if _is_metric(n) and _is_close(v, value)]
        name = repeated[-1] if repeated else ""
        is_doubtful = not repeated and bool(_alternatives(summaries, "", value))
    else:
        is_doubtful = _may_not_be_result(
            name, others, _alternatives(summaries, name, value), maximize
        )
    if is_doubtful:
        by_name = f"--metric with one of {_listed(printed)}, or " if printed else ""
        raise AmbiguousResult(
            f"the last line of output is {repr(name) if name else _UNNAMED}, which may not be the "
            f"result. Pass {by_name}--last-line and a direction if it is, or print the result "
            "last and alone."
        )
    if name and maximize is None and higher_is_better(name) is not False:
        metrics = [other for other in others if _is_metric(other) and other != name]
        choice = f", or --metric with one of {_listed(metrics)}" if metrics else ""
        raise AmbiguousResult(
            f"the last line of output is {name!r}. Pass --maximize if higher is better, or "
            f"--minimize if lower is{choice}."
        )


def last_name(output: list[str]) -> str | None:
    """What the last line calls its number: empty for a bare one, and None if it has none."""
    name, value = _last_result(output)
    return None if value is None else name


def _value_of(metric: str, numbers: dict[str, float]) -> float | None:
    wanted = _words(metric)
    names = [name for name in numbers if _words(name) == wanted]
    # Words before it, as in `Final loss`, are prose unless they tell two numbers apart.
    longer = [name for name in numbers if wanted in map(_words, _endings(name))]
    return numbers[(names or longer)[-1]] if names or len(longer) == 1 else None


def _last_result(output: list[str]) -> tuple[str, float | None]:
    """The name on the last line, which may be empty, and its number if it has exactly one."""
    line = output[-1].strip() if output else ""
    with suppress(ValueError):
        value, heading = float(line), _heading(output[-2]) if len(output) > 1 else ""
        is_informative = higher_is_better(heading) is not None or _mentions(heading, _BOOKKEEPING)
        return heading if is_informative else "", value
    if match := _RESULT_LINE.fullmatch(line):
        with suppress(ValueError):
            return (match[1] or match[2] or "").strip(), float(match[3])
    return "", None


def _may_not_be_result(
    name: str, others: list[str], alternatives: list[str], maximize: bool | None
) -> bool:
    """`others` are all other names printed, and `alternatives` those that could be the result."""
    metrics = list(filter(_is_metric, others))
    if not _is_metric(name):
        return bool(metrics or alternatives) or _mentions(name, _BOOKKEEPING)
    if maximize not in (None, higher_is_better(name)) and maximize in map(
        higher_is_better, metrics
    ):
        return True
    if _is_of_training(name) and not all(map(_is_of_training, metrics)):
        return True
    if _PLAIN_LOSS.fullmatch(" ".join(_words(name))):
        return False
    # A direction, which a loss implies, rules out the results that go the other way.
    direction = False if maximize is None and _mentions(name, "loss") else maximize
    return any(direction is None or higher_is_better(r) in (None, direction) for r in alternatives)


def _summaries(lines: list[str]) -> dict[str, float]:
    """The numbers that are not part of a training log. One with no name is under `_UNNAMED`."""
    lines = [line for line in lines if not _is_progress(line)]
    found = [(name, value) for name, value in _numbers(lines, unnamed=True) if value is not None]
    prints = Counter(name for name, _ in found) + Counter([_UNNAMED])  # as the last line may be
    return {name: value for name, value in found if prints[name] < _LOG_REPEATS}


def _alternatives(summaries: dict[str, float], name: str, value: float) -> list[str]:
    """The names that could be the result, in place of the last line's `name` and `value`."""

    def could_be_result(other: str) -> bool:
        if name and not _is_metric(name):
            return not _mentions(other, f"{_BOOKKEEPING}|{_RESOURCES}")
        return other == _UNNAMED or (_is_metric(other) and not _is_of_training(other))

    return [
        other
        for other, number in summaries.items()
        if could_be_result(other) and _words(other) != _words(name)
        # A score that was turned into a loss is still one result.
        if not any(_is_close(number, same) for same in (value, -value, 1 - value))
    ]


def _is_progress(line: str) -> bool:
    """Such as `epoch 3: loss 0.3`, `3/10 loss 0.3` or `[30] rmse: 0.3`."""
    counter = rf"\b(?:{_COUNTERS})\W{{0,4}}\d|^\s*(?:\[\d+\]|\d+/\d+|\d+:\s)"
    return bool(re.search(counter, line, re.IGNORECASE)) and not _mentions(line, "best|final")


def _is_close(printed: float, value: float) -> bool:
    return math.isclose(printed, value, rel_tol=_ROUNDING)


def _heading(line: str) -> str:
    match = _HEADING.fullmatch(line.strip())
    return match[1].strip() if match else ""


def _named_numbers(lines: Iterable[str]) -> dict[str, float]:
    """Each name's last value, with the most recently printed name last."""
    numbers: dict[str, float] = {}
    for name, value in _numbers(lines):
        numbers.pop(name, None)
        if value is not None:
            numbers[name] = value
    return numbers


def _numbers(lines: Iterable[str], unnamed: bool = False) -> Iterator[tuple[str, float | None]]:
    before = ""
    for line in map(str.strip, lines):
        if not re.fullmatch(_NUMBER, line):
            record = _json_object(line)
            yield from _flattened(record) if record else _in_text(line)
        elif (name := _heading(before)) or unnamed:
            yield name or _UNNAMED, float(line)
        before = line


def _in_text(line: str) -> Iterator[tuple[str, float | None]]:
    """None for a value such as 3/10 or 1,234, so that an earlier one does not stand in for it."""
    for name, number, rest in _NAMED_NUMBER.findall(line):
        yield name, None if rest else float(number)


def _json_object(line: str) -> dict[str, Any]:
    with suppress(ValueError):
        return json.loads(line) if line.startswith("{") else {}
    return {}


def _flattened(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, float]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        elif isinstance(value, int | float | None):
            yield prefix + key, math.nan if value is None else value


def _is_metric(name: str) -> bool:
    words = f"{_LOWER_IS_BETTER}|{_HIGHER_IS_BETTER}|{_RESULTS}"
    return _mentions(name, words) and not _mentions(name, _REMARKS)


def _is_of_training(name: str) -> bool:
    return _mentions(name, "train|training")


def _mentions(name: str, words: str) -> bool:
    name = name.replace("^", "")
    parts = _words(name) + _words(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return any(re.fullmatch(words, part) for part in parts)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name.casefold())


def _endings(name: str) -> list[str]:
    return [name[space.end() :] for space in re.finditer(" ", name)]


def _listed(names: list[str]) -> str:
    """The latest, with the likely metrics first."""
    latest = sorted(dict.fromkeys(reversed(names)), key=lambda name: not _is_metric(name))
    return ", ".join(map(repr, latest[:_NAMES_SHOWN]))
