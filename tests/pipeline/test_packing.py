import numpy as np

from finelocus.pipeline.packing import decoded, encoded, packed, unpacked


def test_arrays_come_back_within_the_stated_steps():
    rng = np.random.default_rng(0)
    inclusion = np.vstack([np.zeros(500), np.exp(-rng.exponential(8, (3, 500))), np.ones(500)])
    log_bf = np.where(rng.random((2, 500)) < 0.1, np.nan, rng.normal(0, 300, (2, 500))).astype(np.float32)
    arrays = {
        "evidence.sweeps": np.full(5, 100),
        "evidence.inclusion": inclusion,
        "evidence.inclusion_mcse": inclusion / 100,
        "study1/candidates.ld": np.corrcoef(rng.normal(size=(30, 9))).astype(np.float32),
        "details.signal_log_bf": log_bf,
        "details.signal_ld": np.empty((0, 500), np.float32),
        "details.expected_z": np.array([np.inf, 0.1234]),
        "evidence.draws": rng.integers(-1, 10**6, (7, 4)),
    }
    back = decoded(unpacked(packed(encoded(arrays))))
    assert {name: (a.dtype, a.shape) for name, a in back.items()} == {n: (a.dtype, a.shape) for n, a in arrays.items()}
    assert np.all(np.abs(back["evidence.inclusion"] - inclusion) <= np.minimum(4e-6, 0.032 * inclusion + 1e-38))
    shortfall = arrays["evidence.inclusion_mcse"] - back["evidence.inclusion_mcse"]
    assert 0 <= shortfall.min() <= shortfall.max() < 0.001
    assert np.allclose(back["study1/candidates.ld"], arrays["study1/candidates.ld"], rtol=0, atol=0.001)
    assert np.allclose(back["details.signal_log_bf"], log_bf, rtol=0, atol=0.004, equal_nan=True)
    for name in ("details.expected_z", "evidence.draws"):
        assert np.array_equal(back[name], arrays[name])
    rough = decoded(encoded(arrays | {"evidence.sweeps": np.array([np.inf, 100, 100, 2, 2])}))["evidence.inclusion"]
    assert np.array_equal(rough[:3], back["evidence.inclusion"][:3])
    assert np.all(np.abs(rough - inclusion) <= np.minimum(0.004, 0.25 * inclusion + 1e-38))
    exact = decoded(encoded(arrays | {"evidence.sweeps": np.full(5, np.inf)}))
    assert np.array_equal(exact["evidence.inclusion"], inclusion)
