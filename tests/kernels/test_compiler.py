"""Kernels give one answer whether they are fresh, cached or interpreted, and a bad cache costs only time."""

import json
import os
import subprocess
import sys

import numpy as np

TINY_FITS = """
import numpy as np, finelocus as fl
random = np.random.default_rng(1)
genotypes = random.binomial(2, 0.4, (200, 4))
genotypes[:150, 1] = genotypes[:150, 0]
locus = fl.Locus.from_individuals(genotypes, 0.5 * genotypes[:, 0] + random.standard_normal(200))
fit = fl.finemap(locus, engine=fl.MCMC(chains=2, target_mcse=1e-4, max_sweeps=120), count_prior=[0.3, 0.4, 0.3])
print([*fit.pip.tolist(), fit.variants["effect_mean"][0]])
"""
ONE_KERNEL = "import finelocus as fl; print(fl.Locus(z=[1, 2], ld=[[1, .5], [.5, 1]], n=99))"


def printed(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_fresh_and_cached_code_agree_to_the_last_bit(tmp_path):
    fresh = printed(TINY_FITS, FINELOCUS_CACHE=str(tmp_path))
    written = {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}
    assert printed(TINY_FITS, FINELOCUS_CACHE=str(tmp_path)) == fresh
    assert written
    assert written == {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nbc")}


def test_kernels_run_as_plain_python():
    interpreted, compiled = (json.loads(printed(TINY_FITS, NUMBA_DISABLE_JIT=flag)) for flag in "10")
    np.testing.assert_allclose(interpreted, compiled, atol=0.03)  # rounding may send the chains different ways


def test_a_damaged_cache_is_mended(tmp_path):
    printed(ONE_KERNEL, FINELOCUS_CACHE=str(tmp_path))
    for pattern in "*.nbi", "*.nbc":
        (file,) = tmp_path.rglob(pattern)
        file.write_bytes(file.read_bytes()[:40])
        assert "2 usable" in printed(ONE_KERNEL, FINELOCUS_CACHE=str(tmp_path))
        assert file.stat().st_size > 40


def test_kernels_run_without_a_cache_folder(tmp_path):
    (tmp_path / "file").touch()
    assert "2 usable" in printed(ONE_KERNEL, FINELOCUS_CACHE=str(tmp_path / "file/cache"))
