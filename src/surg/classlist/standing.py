"""Who is ready. Only ratings make anyone so; predictions say whose attempts are worth rating."""

from collections.abc import Sequence

from surg.classlist.records import Attempt, Rubric, Standing


def standing(attempts: Sequence[Attempt], rubric: Rubric) -> Standing:
    mark, running = rubric.pass_mark, rubric.running
    if mark is None:
        return Standing(None)

    # A person's verdict against an attempt cancels all that went before it.
    failed = [attempt for attempt in attempts if _failed(attempt, mark)]
    since = attempts[failed[-1].number :] if failed else attempts
    runs = [since[start : start + running] for start in range(len(since) - running + 1)]
    passed = [run for run in runs if all(_passed(attempt, mark) for attempt in run)]
    if passed:
        later = attempts[passed[-1][-1].number :]
        reached = f"{_numbered(passed[-1])} reached {mark:g}, as rated"
        if doubtful := [attempt for attempt in later if _casts_doubt(attempt, mark)]:
            reason = f"{reached}, but {_numbered(doubtful).lower()} may not have."
            return Standing("rate", reason, doubtful)
        return Standing("ready", f"{reached}.")

    latest = attempts[-running:]
    if against := [attempt for attempt in latest if _falls_short(attempt, mark)]:
        by_a_person = [attempt for attempt in against if _failed(attempt, mark)]
        return Standing("not yet", _shortfall((by_a_person or against)[-1], mark))
    if len(latest) < running:
        return Standing("not yet", f"It takes {running} attempts in a row at {mark:g} or more.")
    unsettled = [attempt for attempt in latest if not _passed(attempt, mark)]
    reason = f"{_numbered(unsettled)} may have reached {mark:g}. Only a full rating can tell."
    return Standing("rate", reason, unsettled)


def _passed(attempt: Attempt, mark: float) -> bool:
    """Whatever its blank scores would have been."""
    return attempt.source == "rated" and attempt.low is not None and attempt.low >= mark


def _failed(attempt: Attempt, mark: float) -> bool:
    return attempt.gave_up or (attempt.source == "rated" and _falls_short(attempt, mark))


def _falls_short(attempt: Attempt, mark: float) -> bool:
    return attempt.source == "unfinished" or (attempt.high is not None and attempt.high < mark)


def _casts_doubt(attempt: Attempt, mark: float) -> bool:
    is_declined = attempt.source in ("unfinished", "unlike")
    return is_declined or (attempt.total is not None and attempt.total < mark)


def _shortfall(attempt: Attempt, mark: float) -> str:
    if attempt.source == "unfinished":
        what = "was not finished" if attempt.gave_up else "looks unfinished"
    else:
        what = f"{'was rated' if attempt.source == 'rated' else 'is predicted'} below {mark:g}"
    return f"Attempt {attempt.number} {what}."


def _numbered(attempts: Sequence[Attempt]) -> str:
    *others, last = (str(attempt.number) for attempt in attempts)
    return f"Attempts {', '.join(others)} and {last}" if others else f"Attempt {last}"
