"""One meaning for a verdict, read from a report's numbers alone."""

from typing import Any, Literal

Outcome = Literal["passed", "failed", "undecided"]
Data = dict[str, Any]


def _passes_by_proof(data: Data) -> bool:
    return data["confirmed"] >= data["min_robust_accuracy"]


def _passes_by_attack(data: Data) -> bool:
    informed = data["attack"]["significant"] or data["attack"]["tried_exact_examples"]
    return data["accept_attack"] and informed and data["unbroken"] >= data["min_robust_accuracy"]


def outcome(data: Data) -> Outcome | None:
    """Whether the requirement is met; None if none was set.

    It has passed only if the proof meets it and nothing measured speaks against that. It has
    failed only if examples show that it is not met.
    """
    if (required := data["min_robust_accuracy"]) is None:
        return None
    if data["attacked"]["value"] < required:
        return "failed"
    return "passed" if _passes_by_proof(data) or _passes_by_attack(data) else "undecided"


def _digits(data: Data) -> int:
    """Enough decimals to tell unequal figures apart, and from none and all."""
    shares = {data["certified"]["value"], data["attacked"]["value"], data["min_robust_accuracy"]}
    shares = (shares | {0, 1}) - {None}
    return next((d for d in range(1, 7) if len({f"{s:.{d}%}" for s in shares}) == len(shares)), 7)


def _finding(data: Data, digits: int) -> str:
    low, high = (f"{data[name]['value']:.{digits}%}" for name in ("certified", "attacked"))
    where, count = f"Under {data['threat']['text']}", f"of {data['samples']:,} samples"
    if data["exact"]:
        return f"{where}, exactly {low} {count} stay correct."
    if data["no_certificate"]:
        return (
            f"{where}, the attack leaves {high} {count} correct. "
            f"There is no certificate, so none is proved robust: {data['no_certificate']}."
        )
    basis = "proved" if data["faithful"] else "proved without noise, and confirmed on this engine"
    return (
        f"{where}, from {low} ({basis}) to {high} (left by the attack) {count} stay correct, "
        f"with {data['undecided']:,} undecided."
    )


def _without_noise(data: Data, digits: int) -> list[str]:
    if (ideal := data["noise_free"]) is None:
        return []
    ends = {f"{ideal[name]['value']:.{digits}%}": None for name in ("certified", "attacked")}
    return [f"Without the model's noise, that would be {' to '.join(ends)}."]


def _remedy(data: Data) -> str:
    """What would settle an undecided requirement."""
    remedies = []
    if data["attack"]["undecided"] or data["confirmed"] < data["certified"]["value"]:
        remedies.append("take more shots")
    if data["unproved"] and not data["no_certificate"]:
        remedies.append("raise effort")
    if not data["faithful"] and not data["no_certificate"]:
        remedies.append("audit model.with_noise(device) on the exact engine")
    if not data["accept_attack"]:
        remedies.append("set accept_attack to pass on the attack alone")
    return f"To settle it, {', or '.join(remedies or ['take more shots'])}."


def verdict(data: Data) -> str:
    """The outcome, the figures on which it rests, and the attacker that it assumes."""
    digits, result = _digits(data), outcome(data)
    sentences = [_finding(data, digits), *_without_noise(data, digits), data["attacker"]]
    if result is None:
        return " ".join(sentences)
    required = f"the required {data['min_robust_accuracy']:.{digits}%}"
    if result == "undecided":
        return " ".join([f"Undecided on {required}.", *sentences, _remedy(data)])
    unproved = result == "passed" and not _passes_by_proof(data)
    basis = " on the attack alone, with no proof" if unproved else ""
    return " ".join([f"{result.capitalize()} {required}{basis}.", *sentences])
