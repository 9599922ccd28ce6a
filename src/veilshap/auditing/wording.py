"""The findings in plain words, for the terminal and the page alike."""

from veilshap.auditing.findings import Changes, Findings, Scope
from veilshap.tables.columns import quoted


def number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"


def headline(findings: Findings) -> str:
    return {
        "certified": "Certified: within these limits, the top features keep their order.",
        "broken": "Broken: a changed background puts the top features in another order.",
        "unknown": "Unknown: the order of the top features was neither proved nor broken.",
    }[findings.verdict]


def summary(findings: Findings) -> list[str]:
    lines = [
        f"Top features: {', '.join(map(quoted, findings.top))}.",
        f"Limits: {_limits(findings.scope)}.",
    ]
    if witness := findings.witness:
        lines.append(f"Example: {_upset(witness.upset)} after {_changes(witness.changes)}.")
    elif findings.verdict == "unknown":
        cause = "The bounds overlap" if findings.bounds else "This function has no sound bounds"
        lines.append(f"{cause}, and no search changed the order. That does not show it is stable.")
    if findings.upset and not findings.within_limits:
        where = "With the compared background" if findings.changes is None else "Beyond the limits"
        lines.append(f"{where}, {_upset(findings.upset)}.")
    if len(findings.target) == 1:
        (name,) = findings.target
        before, after = number(findings.original[name]), number(findings.manipulated[name])
        how = f" after {_changes(findings.changes)}" if findings.changes else ""
        lines.append(f"Manipulated: {quoted(name)} goes from {before} to {after}{how}.")
    keeps = findings.resampling_keeps_order
    lines.append(
        f"Chance alone: {keeps:.1%} of honest resamples keep the order.".replace(".0%", "%")
    )
    if findings.scope.explained == "sample":
        lines.append(
            f"Importance is over a sample of {findings.scope.explained_rows:,} rows, for speed. "
            "Give data to choose them."
        )
    return lines


def subject(scope: Scope) -> str:
    rows = _count(scope.explained_rows, "row")
    what = {
        "data": f"Mean |SHAP| of {rows}",
        "sample": f"Mean |SHAP| of {rows} sampled from the background",
        "background": "Mean |SHAP| of the background's own rows",
    }[scope.explained]
    what = "One row's SHAP values" if scope.explanation == "row" else what
    output = f" for the class or output {quoted(scope.output)}" if scope.output is not None else ""
    scale = {
        "raw": "on the model's raw scale.",
        "probability": "as probabilities.",
        "rescaled probability": "on shap's probability scale: margin values rescaled for each "
        "background row. They add up to the probability, but are not its Shapley values.",
    }[scope.scale]
    estimate = "" if scope.is_exact else " They are estimates, from sampled permutations."
    return f"{what}{output}, {scale}{estimate}"


def attack(findings: Findings) -> str:
    if findings.changes is None:
        return "The manipulated background is the one given to compare."
    aim = "its target" if findings.target else "the largest change"
    beyond = "" if findings.within_limits else " That is beyond the limits that the bounds cover."
    return f"The {findings.search} search aimed at {aim}, by {_changes(findings.changes)}.{beyond}"


def _limits(scope: Scope) -> str:
    rows = _count(scope.background_rows, "background row")
    parts = [f"up to {scope.drop:,} of {rows} dropped" if scope.drop else f"all {rows} kept"]
    if 0 in (scope.move, scope.budget):
        return f"{parts[0]}; no cell moved"
    if scope.move is not None:
        parts.append(f"each cell moved by up to {_deviations(scope.move)}")
    elif scope.budget is not None:
        parts.append(f"cells moved by up to {_deviations(scope.budget)} in all")
    else:
        parts.append("cells moved freely")
    if scope.constant:
        parts.append(f"{', '.join(map(quoted, scope.constant))} held constant")
    return "; ".join(parts)


def _changes(changes: Changes) -> str:
    parts = []
    if changes.dropped_rows:
        parts.append(f"dropping {_count(len(changes.dropped_rows), 'row')}")
    if changes.moved_cells:
        cells = _count(changes.moved_cells, "cell")
        parts.append(f"moving {cells} by {_deviations(changes.total_movement)} in all")
    return " and ".join(parts) or "changing nothing"


def _upset(pair: tuple[str, str]) -> str:
    return f"{quoted(pair[1])} overtakes {quoted(pair[0])}"


def _deviations(size: float) -> str:
    return f"{number(size)} standard deviation{'s' * (number(size) != '1')}"


def _count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
