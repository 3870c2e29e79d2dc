// A fit under another count prior. This repeats CountPrior, Evidence.posterior and Fit.reweighted, and is tested against them.

// q_k / q_(k-1) for each family without a last count, among n variants.
const PRIOR_RATIOS = {
  poisson: (k, n, mean) => mean / k,
  geometric: (k, n, mean) => mean / (1 + mean),
  binomial: (k, n, pi) => (((n - k + 1) / k) * pi) / (1 - pi),
  "beta-binomial": (k, n, a, b) => (((n - k + 1) / k) * (a + k - 1)) / (b + n - k),
};

// log q_k up to a constant for k from 0 to the cap, and the last count with mass; or null for text that is no prior.
function parsePrior(spec, cap, n) {
  const [, name, listed] = spec.trim().toLowerCase().match(/^(?:([^:]*):)?([^]*)$/);
  const family = name?.trim().replace("_", "-"), values = listed.replace(/,$/, "").split(",").map((v) => Number(v.trim() || NaN));
  if (!values.every((value) => value >= 0 && value < Infinity)) return null;
  const counts = indices(cap + 1);
  if (family === undefined) {
    if (!listed.includes(",") || Math.abs(values.reduce((a, b) => a + b) - 1) > 1e-6) return null;
    return { logQ: counts.map((k) => Math.log(values[k] ?? 0)), last: values.findLastIndex((q) => q > 0) };
  }
  if (family === "fixed" && values.length === 1 && Number.isInteger(values[0])) {
    return { logQ: counts.map((k) => (k === values[0] ? 0 : -Infinity)), last: values[0] };
  }
  const ratio = Object.hasOwn(PRIOR_RATIOS, family) && PRIOR_RATIOS[family];
  if (!ratio || values.length !== ratio.length - 2 || values.includes(0) || (family === "binomial" && values[0] >= 1)) return null;
  let logQ = 0;
  return { logQ: counts.map((k) => (k === 0 ? 0 : k > n ? -Infinity : (logQ += Math.log(ratio(k, n, ...values))))), last: null };
}

function normalised(logMass) {
  const top = largest(logMass), mass = logMass.map((value) => Math.exp(value - top)), total = mass.reduce((a, b) => a + b);
  return mass.map((value) => value / total);
}

// The prior and posterior of the count, and the followed variants' PIPs and errors. Where the samples do not support
// the prior, "doubt" says why, and the numbers are rough or absent.
function reweight(evidence, spec) {
  const { logEvidence, limits } = evidence, cap = logEvidence.length - 1;
  const parsed = parsePrior(spec, cap, evidence.nVariants);
  if (!parsed) return null;
  const logMass = parsed.logQ.map((logQ, k) => logQ + (logEvidence[k] ?? -Infinity));
  if (parsed.last > cap) return { doubt: `it allows more than the ${cap} causal variants that were explored` };
  if (largest(logMass) === -Infinity) return { doubt: "no configuration of the sizes that it allows was found" };
  const counts = normalised(logMass), { pip, mcse } = mixture(evidence, counts);
  let doubt = null;
  if (parsed.last === null && cap < evidence.nVariants && counts[cap] > limits.massAtCap) {
    doubt = `it leans on more than the ${cap} causal variants that were explored`;
  } else if (dot(counts, evidence.rough) > limits.roughMass) {
    doubt = "it leans on counts that were hardly sampled";
  } else if (largest(mcse) > limits.mcse) {
    doubt = `the Monte Carlo error of a PIP reaches ${fixed(largest(mcse), 3)}`;
  } else if (pip.some((value, j) => evidence.outside[j] && value >= limits.pipOutside)) {
    doubt = "it favours variants that belong to none of the stored signals";
  }
  return { prior: normalised(parsed.logQ), counts, pip, mcse, doubt };
}

// A variant's PIP is its own inclusion. It has its share, and at least half, of the error of the sum with its untested proxies.
function mixture({ inclusion, borrowed, inclusionMcse, stepMcse, followed, units }, counts) {
  const pip = new Float64Array(followed.length), mcse = new Float64Array(followed.length);
  for (let j = 0; j < followed.length; j++) {
    const pooled = (k) => inclusion[k][j] + (borrowed ? borrowed[k][j] : 0);
    let own = 0, mean = 0, variance = 0, excessAbove = 0;
    for (let k = 0; k < counts.length; k++) {
      own += counts[k] * inclusion[k][j];
      mean += counts[k] * pooled(k);
    }
    // An error in the step from k - 1 to k moves mass between the counts below k and the rest.
    for (let k = counts.length - 1; k > 0; k--) {
      excessAbove += counts[k] * (pooled(k) - mean);
      variance += (counts[k] * inclusionMcse[k][j]) ** 2 + (stepMcse[k - 1] * excessAbove) ** 2;
    }
    pip[j] = own / Math.max(mean, units);
    mcse[j] = Math.min(Math.sqrt(variance) / units, 0.5) * (mean ? Math.max(own / mean, 0.5) : 1);
  }
  return { pip, mcse };
}
