"""Take untested variants into a fit, and bring their evidence back to the variants of the input."""

from dataclasses import replace

import numpy as np

from finelocus.arrays import Flags, Floats
from finelocus.model.study import CLOSE_PROXY_R, CheckedStudy
from finelocus.results.evidence import Evidence
from finelocus.results.untested import DESCRIPTION, Untested

MIN_INCLUSION = 1e-4  # at any count, for an untested variant to be listed


def extended_weights(study: CheckedStudy, weights: Floats | None, allowed: Flags) -> Floats | None:
    """The prior weights with those of the untested variants, which take a share of their signals' and add nothing.

    They entered for being near a signal, so weight of their own would make that signal likelier beforehand.
    """
    size = len(study.locus)
    if study.variants.max() < size:
        return weights
    given = np.ones(size) if weights is None else weights
    extended = np.append(given, _of_neighbours(study, given, allowed))
    closeness = np.abs(study.ld.rows(study.leads))
    near = (closeness.max(axis=0) >= CLOSE_PROXY_R) | (study.variants >= size)
    rows, lead = study.variants[near], closeness.argmax(axis=0)[near]
    before, after = np.bincount(lead, extended[rows] * (rows < size)), np.bincount(lead, extended[rows])
    extended[rows] *= np.divide(before, after, out=np.ones(len(before)), where=before > 0)[lead]
    return extended


def _of_neighbours(study: CheckedStudy, weights: Floats, allowed: Flags) -> Floats:
    """For each untested variant, the weight of its neighbours, or the median where positions are not known."""
    locus, more = study.locus, study.variants.max() + 1 - len(weights)
    if not allowed.any():
        return np.zeros(more)
    added, position = np.full(more, np.median(weights[allowed])), locus.column("position")
    if position is not None and np.isfinite(known := position[allowed]).all():
        at, order = locus.untested["position"].cast(float).to_numpy()[:more], np.argsort(known)
        added = np.where(np.isnan(at), added, np.exp(np.interp(at, known[order], np.log(weights[allowed][order]))))
    return added


def folded(study: CheckedStudy, evidence: Evidence, allowed: Flags) -> tuple[Evidence, Untested]:
    """Count each untested variant with the closest of the ``allowed`` rows of the input."""
    locus, size = study.locus, len(study.locus)
    if evidence.inclusion.shape[1] == size:
        return evidence, Untested()
    drawn = np.bincount(evidence.draws.ravel() + 1, minlength=evidence.inclusion.shape[1] + 1)[size + 1 :] > 0
    rows = np.flatnonzero(drawn | (evidence.inclusion[:, size:].max(axis=0) >= MIN_INCLUSION))
    tested = study.variants[np.isin(study.variants, np.flatnonzero(allowed)) & (study.information > 0)]
    among = locus.ld_with_untested.take(np.concatenate([tested, size + rows]))
    stand_in, r = np.empty(len(rows), np.int64), np.empty(len(rows))
    for part in np.array_split(np.arange(len(rows)), len(rows) // 256 + 1):
        ld = among.rows(len(tested) + part)[:, : len(tested)]
        closest = np.abs(ld).argmax(axis=1)
        stand_in[part], r[part] = tested[closest], ld[np.arange(len(part)), closest]

    own = evidence.inclusion[:, size + rows]
    inclusion, error = evidence.inclusion[:, :size].copy(), evidence.inclusion_mcse[:, :size] ** 2
    np.add.at(inclusion.T, stand_in, own.T)
    np.add.at(error.T, stand_in, evidence.inclusion_mcse[:, size + rows].T ** 2)
    row_of = np.append(np.arange(evidence.inclusion.shape[1]), -1)
    row_of[size + rows] = stand_in
    evidence = replace(evidence, inclusion=inclusion, inclusion_mcse=np.sqrt(error), draws=row_of[evidence.draws])
    described = np.array(
        [["" if cell is None else cell for cell in row] for row in locus.untested[rows, DESCRIPTION].rows()], str
    )
    return evidence, Untested(stand_in, r, own, described.reshape(-1, len(DESCRIPTION)))
