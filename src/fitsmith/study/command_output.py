"""Which number in a command's output is its result, and whether more or less of it is better."""

import json
import math
import re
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
_BOOKKEEPING = "elapsed|took|epochs?|steps?|iter|iterations?|seed|code|status|pid"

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
_NAMES_SHOWN = 8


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
    wanted, seen = _words(metric), list[str]()
    for lines in streams:
        numbers = _named_numbers(lines)
        seen += numbers
        names = [name for name in numbers if _words(name) == wanted]
        # Words before it, as in `Final loss`, are prose unless they tell two numbers apart.
        longer = [name for name in numbers if wanted in map(_words, _endings(name))]
        if names or len(longer) == 1:
            return numbers[(names or longer)[-1]]
    printed = f"Pass --metric with one of {_listed(seen)}" if seen else "Print `NAME: NUMBER`"
    raise AmbiguousResult(f"the command printed no single number named {metric!r}. {printed}.")


def read_last_line(output: list[str], errors: list[str], maximize: bool | None) -> Any:
    """The number or JSON object that is the last line of `output`, or None if it is neither.

    `maximize` is None if the user gave no direction.
    """
    line = output[-1].strip() if output else ""
    with suppress(ValueError):
        return float(line)
    if "loss" in (record := _json_object(line)):
        return record
    if match := _RESULT_LINE.fullmatch(line):
        with suppress(ValueError):
            value, name = float(match[3]), (match[1] or match[2] or "").strip()
            _check_meant(name, [*errors, *output[:-1]], maximize)
            return value
    if any(map(_is_metric, names := list(_named_numbers([*errors, *output])))):
        raise AmbiguousResult(
            f"the last line of output is not one number: {line[:200]!r}. "
            f"Pass --metric with one of {_listed(names)}."
        )
    return None


def _check_meant(name: str, earlier: list[str], maximize: bool | None) -> None:
    higher = higher_is_better(name)
    others = [other for other in _named_numbers(earlier) if _words(other) != _words(name)]
    rivals = list(filter(_is_metric, others))
    if not _is_metric(name):
        after_a_number = bool(earlier and re.fullmatch(_NUMBER, earlier[-1].strip()))
        is_doubtful = bool(rivals) or after_a_number or _mentions(name, _BOOKKEEPING)
    elif maximize not in (None, higher):
        is_doubtful = any(higher_is_better(rival) == maximize for rival in rivals)
    else:
        is_doubtful = _is_of_training(name) and not all(map(_is_of_training, rivals))
    if is_doubtful:
        raise AmbiguousResult(
            f"the last line of output is {name!r}, which may not be the result. "
            f"Pass --metric with one of {_listed([*others, name])}, or print the result last."
        )
    if maximize is None and higher is not False:
        choice = f", or --metric with one of {_listed(rivals)}" if rivals else ""
        raise AmbiguousResult(
            f"the last line of output is {name!r}. Pass --maximize if higher is better, or "
            f"--minimize if lower is{choice}."
        )


def _named_numbers(lines: Iterable[str]) -> dict[str, float]:
    """Each name's last value, with the most recently printed name last."""
    numbers: dict[str, float] = {}
    for line in lines:
        record = _json_object(line.strip())
        for name, value in _flattened(record) if record else _in_text(line):
            numbers.pop(name, None)
            if value is not None:
                numbers[name] = value
    return numbers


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
    return _mentions(name, f"{_LOWER_IS_BETTER}|{_HIGHER_IS_BETTER}|score")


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
