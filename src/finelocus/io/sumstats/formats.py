"""What columns are called, and what each tool means by them. To add a format, add a row to FORMATS.

Names are compared by their `key`, so "P-value", "p.value" and "P_VALUE" are all "pvalue".
Each list is one string of keys, best first.
"""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

ALIASES = {
    "variant_id": "rsid rsids rsnumber rsnum rs snp snpid variantid id markername markerid marker variant varid "
    "snpname rsname snprsid dbsnp dbsnpid dbsnprsid snps predictor uniqid cptid name chrpos chrposid chrbp",
    "variant": "",  # chr:pos:other:effect
    "alleles": "alleles snpalleles",  # both in one column
    "chromosome": "chromosome chr chrom chrname chrid chromosomename chrnum snpchr seqnames contig chromsome",
    "position": "position pos bp basepairlocation basepair basepairposition bppos posbp positionbp chrposition "
    "chromosomeposition physpos physicalposition snppos ps coordinate",
    "effect_allele": "effectallele ea effallele alleleeffect aeff a1effect effectalleleea testedallele testallele "
    "codedallele codingallele countedallele assessedallele alleleassessed riskallele incallele increasingallele "
    "snpeffectallele refa",
    "other_allele": "otherallele oa nea noneffectallele noneffallele neffallele alleleother a2other noncodedallele "
    "noncodingallele nontestedallele nonriskallele decallele baselineallele omitted",
    "beta": "beta b effect effects effectsize betahat bhat estimate effectestimate est es slope logor lnor logodds "
    "logoddsratio loghr stdbeta effecta1 betaa1 effectalt betaalt alteffsize coef coefficient",
    "odds_ratio": "oddsratio or ora1 orx hazardratio hr",
    "se": "se standarderror stderr stderror sebeta betase sebetahat sehat shat seb slopese logorse selogor selnor "
    "stderrlogor logoddsse effectse seeffect estse standarderrorofbeta alteffsizese segc sedgc "
    "rootofvariance",
    "ci_lower": "cilower l95 or95l orlower lowerci ci95l l95ci lci lower95 ci95lower lower beta95l lowerend",
    "ci_upper": "ciupper u95 or95u orupper upperci ci95u u95ci uci upper95 ci95upper upper beta95u upperend",
    "z": "z zscore zstat zstatistic zvalue zval ez tstat tstatistic tvalue t stat statistic",
    "chi_square": "chisq chi2 chisquare chisquared",  # on one degree of freedom
    "score": "score scorestat ustat u",  # used only with one of the next two
    "score_variance": "scorevar varscore scorevariance vstat var variance varu v",
    "score_se": "scorese sqrtvstat",
    "sign": "sign direction signedp signedpvalue signedlog10p signedlogp",
    "p": "pinparts p pvalue pval pvalnominal nominalp pvaluenominal pwald pvalueassociation pgc gcpvalue pvaluegc pdgc "
    "signedp signedpvalue",
    "neg_log10_p": "neglog10p neglog10pvalue neglog10pval mlogp mlog10p minuslog10p nlog10p log10p log10pvalue "
    "log10pval pvalueneglog10 minuslog10pval lp logp signedlog10p signedlogp",
    "n": "n samplesize totalsamplesize ntotal totaln ntot nsamples nsample nrsamples numsamples obsct nmiss nobs "
    "ncompletesamples nanalyzed nanalysed nind ninformative ntotalsum allmetasamplen ns",
    "n_effective": "neff neffective effectiven effectivesamplesize",
    "n_effective_half": "neffhalf neffdiv2",
    "cases": "ncases ncase nca ncas cases numcases casen casect casecount totalcases nscase",
    "controls": "ncontrols ncontrol nctrls nctrl nco ncon controls numcontrols controln ctrlct controlcount "
    "totalcontrols nsctrl",
    "frequency": "effectallelefrequency eaf effectallelefreq effectaf eafreq freqeffect freqeffectallele eafukb "
    "freqtestedallele freqtestedalleleinhrs codedallelefrequency codedallelefreq codedaf raf riskallelefrequency "
    "snpeffectallelefreq",
    "case_frequency": "afcases afcase fcas fa frqa eafcases",
    "control_frequency": "afcontrols afctrl fcon fu frqu eafcontrols",
    "maf": "maf minoraf minorallelefrequency minorallelefreq allmaf impmaf",
    "info": "info infoscore imputationinfo impinfo imputationquality impquality rsq machr2 impr2",
    "trait": "moleculartraitid phenotypeid trait traitid phenotype probeid probe",
    # Used by the formats below alone.
    "allele_count": "",
    "allele_number": "",
    "test": "",
    "studies": "",
    "flip": "",  # 1 where the LD counts the other allele
}

# Where no column is called the effect allele: (effect, other, whether the field agrees on that).
ALLELE_PAIRS = (
    ("a1", "a2 a0 ax", True),
    ("allele1", "allele0", True),
    ("alt altallele alternateallele alternativeallele", "ref refallele referenceallele", True),
    ("allele1", "allele2", False),
    ("alleleb", "allelea", False),
    ("minorallele minor", "majorallele major", False),
)
# Frequency columns that name their allele, by the names of that allele's column.
FREQUENCY_OF = {
    "a1 allele1": "a1freq af1 freq1 freqa1 frqa1 a1frq a1af afa1 eafa1 afallele1 freqallele1 allele1freq",
    "a2 allele2": "a2freq af2 freq2 freqa2 frqa2 afallele2 freqallele2 allele2freq",
    "alt altallele": "afalt altaf altfreq altfreqs altallelefreq altallelefrequency pooledaltaf aaf af allmetaaf",
    "ref refallele": "afref refaf reffreq refallelefreq",
}
UNLABELLED_FREQUENCY = "af freq frq frequency allelefreq allelefrequency allmetaaf"
# Columns that only the analysis of a binary trait fills.
BINARY_SIGNS = "pvaluena pvalna pnospa isspa isspaconverge firth afaltcases expectedcaseminorac"
# Conditional results: effect, standard error and p, as GCTA and SAIGE name them.
CONDITIONAL = (
    ("bc", "bcse", "bcpval pc pcgc"),
    ("bj", "bjse", "pj pjgc"),
    ("betac", "sec", "pvaluec"),
    ("betacond", "second", "pvaluecond pvalcond pcond"),
)
_FAILED = "the association test failed"
# Marks that hold in any layout: columns, pattern of a row that its tool disowns, reason.
FAILURES = (
    ("lowconfidence lowconfidencevariant", r"(?i)^(t|true|yes|1|1\.0)$", "marked as low confidence"),
    ("converge converged isspaconverge", r"(?i)^(f|false|no|0|0\.0)$", "the association test did not converge"),
    ("errcode", r"^[A-Z]", _FAILED),
    ("extra", "TEST_FAIL", _FAILED),
    ("hmcode", r"^(9|1[4-9])(\.0)?$", "the GWAS Catalog could not harmonise it"),
)
# In a file with a set of columns for each population or study, the set to take by default.
COMBINED_ANALYSES = ("meta_hq", "meta", "all_inv_var_meta", "inv_var_meta")
BUILDS = {
    "NCBI36": r"(hg)?18|(b|build|ncbi)?36",
    "GRCh37": r"(hg)?19|(b|build|grch)?37",
    "GRCh38": r"(hg|b|build|grch)?38",
}


@dataclass(frozen=True)
class Format:
    name: str
    signature: str = ""  # keys that must all be present; "a|b" is either
    columns: Mapping[str, str] = field(default_factory=dict)  # replaces ALIASES, role by role
    effect_allele_known: bool = True
    by_convention: bool = False  # other tools write the same header, and may count the other allele
    alleles_in_order: bool = False  # `alleles` holds REF and then ALT, the effect allele
    corrected_p: bool = False  # p may come from a saddlepoint or Firth test, which beta / se does not reproduce
    failures: tuple[tuple[str, str, str], ...] = ()  # beyond FAILURES
    build: str | None = None


def _alleles(effect: str, other: str, **columns: str) -> dict[str, str]:
    return {"effect_allele": effect, "other_allele": other, **columns}


_LABELS = "rsid chromosome position allele1 allele2 maf beta se"

# The first row whose signature fits is taken. Above each is its source: a repository on GitHub and a file in it.
FORMATS = (
    # MRCIEU/gwas-vcf-specification: README.md
    Format(
        "GWAS-VCF",
        "chrom pos ref alt filter format",
        _alleles("alt", "ref", variant_id="id formatid inforsid", n="ss ns", cases="nc", info="si", frequency="af"),
        failures=(("filter", r"^([^P.]|P[^A])", "it failed the file's FILTER"),),
    ),
    # A harmonised file of the Catalog's; the codes from EBISPOT/gwas-sumstats-harmoniser: bin/creat_log.py
    Format(
        "GWAS Catalog, older harmonised layout",
        "hmeffectallele hmotherallele",
        _alleles(
            "hmeffectallele",
            "hmotherallele",
            variant_id="hmrsid hmvariantid variantid",
            chromosome="hmchrom chromosome",
            position="hmpos basepairlocation",
            beta="hmbeta",
            odds_ratio="hmoddsratio",
            ci_lower="hmcilower",
            ci_upper="hmciupper",
            frequency="hmeffectallelefrequency",
            z="",  # the author's columns refer to the author's allele
            score="",
            sign="",
            case_frequency="",
            control_frequency="",
        ),
        build="GRCh38",
    ),
    # EBISPOT/gwas-summary-statistics-standard: examples/, schema/
    Format("GWAS-SSF", "chromosome basepairlocation effectallele otherallele"),
    # rgcgithub/regenie: docs/docs/options.md
    Format(
        "REGENIE",
        "chrom genpos allele0 allele1 log10p|p|pval",
        _alleles("allele1", "allele0", position="pos bp genpos", test="test"),
        corrected_p=True,
    ),
    # rgcgithub/regenie: src/Step2_Models.cpp. With a quantitative trait, Num_Cases is everybody.
    Format(
        "REGENIE --htp",
        "ref alt model effect lcieffect ucieffect",
        _alleles(
            "alt",
            "ref",
            beta="htpbeta",
            odds_ratio="htpratio",
            se="htpse",
            ci_lower="lcieffect",
            ci_upper="ucieffect",
            neg_log10_p="htplog10p",
            n="numcases",
            info="htpinfo",
            test="htptest",
        ),
        corrected_p=True,
    ),
    # saigegit/SAIGE: src/Main.cpp, src/SAIGE_test.cpp
    Format(
        "SAIGE",
        "allele1 allele2 afallele2|acallele2|pvaluena",
        _alleles("allele2", "allele1", z="", score="tstat", score_variance="var vart"),
        corrected_p=True,
    ),
    # The output section of BOLT-LMM's manual, as others quote it
    Format(
        "BOLT-LMM", "allele1 allele0 pboltlmm|pboltlmminf", _alleles("allele1", "allele0", p="pboltlmm pboltlmminf")
    ),
    # chrchang/plink-ng: 2.0/plink2_help.cc, 2.0/plink2_glm_linear.cc
    Format(
        "PLINK 2",
        "ref alt|alt1 a1 obsct|test|errcode",
        _alleles("a1", "omitted", test="test"),
        failures=(("alt ax a1", ",", "fitted jointly with the site's other alleles, so not marginal"),),
    ),
    # chrchang/plink-ng: 1.9/plink_misc.c
    Format("PLINK --meta-analysis", "snp n p pr orr|betar", {"n": "", "studies": "n"}),
    # chrchang/plink-ng: 1.9/plink_assoc.c
    Format("PLINK 1", "chr snp bp nmiss|fa", {"test": "test"}),
    # statgen/METAL: metal/Main.cpp
    Format(
        "METAL",
        "allele1 allele2 markername|direction stderr|zscore|direction",
        _alleles("allele1", "allele2", n="n totalsamplesize totaln ntotal samplesize weight"),
    ),
    # hanchenphd/GMMAT: vignettes/GMMAT.Rnw. From text genotypes and in a meta-analysis, the user chose the allele.
    Format(
        "GMMAT",
        "n af pval score|converged var|converged a2|allele2|alt",
        _alleles("alt a2 allele2", "ref a1 allele1", frequency="af"),
        by_convention=True,
    ),
    # statgen/EPACTS: data/epactsSingle.R, data/single.b.score.R (whose SCORE is z), src/pEmmax.cpp
    Format(
        "EPACTS",
        "beg|begin markerid ns pvalue",
        {"variant": "markerid", "position": "beg begin", "z": "zstat tstat score stat", "allele_count": "ac"},
    ),
    # jianyangqt/gcta: src/FastFAM.cpp
    Format("fastGWA", "chr snp pos a1 a2 af1", {"z": "", "score": "t", "score_se": "set"}, corrected_p=True),
    # Ripkelab/ricopili: rp_bin/metaber7
    Format("PGC daner", "a1 a2 frqa frqu"),
    # FINNGEN/finngen-documentation: data-download.md
    Format(
        "FinnGen",
        "ref alt sebeta|allinvvarmetasebeta afalt|allinvvarmetasebeta",
        _alleles("alt", "ref"),
        build="GRCh38",
    ),
    # FINNGEN/finemapping-pipeline: README.md
    Format("FinnGen fine-mapping", "trait region v rsid beta", _alleles("", "", variant="v"), build="GRCh38"),
    # Nealelab/UK_Biobank_GWAS: imputed-v2-gwas/README.md
    Format(
        "Neale lab",
        "variant ytx ncompletesamples",
        _alleles("", "", variant="variant", allele_count="ac"),
        build="GRCh37",
    ),
    # atgu/ukbb_pan_ancestry: website/docs/per-phenotype-files.md
    Format("Pan-UKB", "chr pos ref alt lowconfidence|lowconfidenceeur", _alleles("alt", "ref"), build="GRCh37"),
    # eQTL-Catalogue/eQTL-Catalogue-resources: docs/Columns_parquet.md
    Format(
        "eQTL Catalogue",
        "moleculartraitid variant",
        {"variant": "variant", "allele_count": "ac", "allele_number": "an", "info": "r2"},
        build="GRCh38",
    ),
    # broadinstitute/tensorqtl: docs/outputs.md
    Format(
        "tensorQTL",
        "variantid slope phenotypeid|geneid",
        {"variant": "variantid", "trait": "phenotypeid geneid", "frequency": "af"},
    ),
    # hail-is/hail: hail/python/hail/methods/statgen.py
    Format("Hail", "locus alleles", {"position": "locus"}, alleles_in_order=True),
    # opentargets/gentropy: src/gentropy/assets/schemas/summary_statistics.json
    Format(
        "Open Targets",
        "variantid pvaluemantissa beta",
        {"variant": "variantid", "frequency": "effectallelefrequencyfromsource", "trait": "studyid"},
        build="GRCh38",
    ),
    # Not checked against a source. The header itself names the effect allele.
    Format("MVP", "snpid ref alt ea af numsamples", {"frequency": "af", "info": "r2"}),
    # Checked only against programs that read and write it. The header itself names the effect allele.
    Format(
        "MetaBrain",
        "gene snpeffectallele metabeta",
        {"beta": "metabeta", "se": "metase", "p": "metap", "n": "metapn", "trait": "gene"},
    ),
    # JonJala/mtag: mtag.py. Z is the input's.
    Format(
        "MTAG",
        "a1 a2 mtagz",
        {"beta": "mtagbeta", "se": "mtagse", "z": "mtagz", "p": "mtagpval", "frequency": "frq metafreq"},
    ),
    # Not checked against a source
    Format("LDAK", "predictor a1 a2 direction stat", {"z": "", "chi_square": "stat"}),
    # The README of eQTLGen's cis-eQTLs, as others quote it
    Format("eQTLGen", "snp assessedallele zscore gene", {"trait": "gene"}),
    # andreyshabalin/MatrixEQTL: R/Matrix_eQTL_engine.R
    Format("Matrix eQTL", "snp|snps gene tstat|statistic fdr", {"trait": "gene"}),
    # GWAMA's manual, as others quote it
    Format("GWAMA", "rsnumber referenceallele otherallele", _alleles("referenceallele", "otherallele", beta="beta")),
    # genetics-statistics/GEMMA: doc/manual.tex. n_miss is not n.
    Format("GEMMA", "rs ps allele1 allele0", _alleles("allele1", "allele0", n="nobs", frequency="af")),
    # SNPTEST's manual, as others quote it
    Format(
        "SNPTEST",
        "allelea alleleb frequentistaddbeta1",
        _alleles(
            "alleleb",
            "allelea",
            beta="frequentistaddbeta1",
            se="frequentistaddse1",
            p="frequentistaddpvalue",
            n="alltotal",
            cases="casestotal",
            controls="controlstotal",
        ),
    ),
    # mkanai/slalom: README.md
    Format("SLALOM", f"{_LABELS} ncases|nsamples", _alleles("allele2", "allele1")),
    # The help text of FINEMAP 1.4.2
    Format("FINEMAP", _LABELS, _alleles("allele2", "allele1", flip="flip"), effect_allele_known=False),
    # Al-Murphy/MungeSumstats: vignettes/MungeSumstats.Rmd, R/. Without one of the last columns, which come from
    # a GWAS-VCF or from its own repairs, its header is that of many files whose effect allele is A1.
    Format(
        "MungeSumstats",
        "snp chr bp a1 a2 lp|imputationsnp|imputationchr|imputationbp|convertninteger|convertmultirssnp",
        _alleles("a2", "a1"),
        by_convention=True,
    ),
    # omerwe/polyfun: finemapper.py
    Format("PolyFun", "snp chr bp a1 a2 z n", by_convention=True),
    # bulik/ldsc: munge_sumstats.py
    Format("LDSC", "snp a1 a2 z n", by_convention=True),
    # jianyangqt/gcta: main/mtcojo.cpp
    Format("GCTA", "snp a1 a2 freq b se p", {"frequency": "freq"}, by_convention=True),
)
GENERIC = Format("a table read by its column names", by_convention=True)
ID_AND_Z = Format("a list of ids and z-scores")

_PANEL_IN_NAME = re.compile(r"(?<=[12])(hapmap|1000g|1kg|hrc|ukb).*")  # as in Freq.A1.1000G.EUR
_COUNT_IN_NAME = re.compile(r"(frq[au])(\d+)")


def key(name: str) -> str:
    """Reduce a column name to its lower-case letters and digits."""
    return re.sub(r"[^a-z0-9]", "", name.lower())


def without_count(name_key: str) -> tuple[str, int | None]:
    """Split the number of people from a daner name such as FRQ_A_5621."""
    match = _COUNT_IN_NAME.fullmatch(name_key)
    return (match[1], int(match[2])) if match else (name_key, None)


def bare_key(name: str) -> str:
    """The key of a name, less a number of people or the panel that a frequency came from."""
    name_key = without_count(key(name))[0]
    return _PANEL_IN_NAME.sub("", name_key) if name_key.startswith("freq") else name_key


def recognise(keys: Collection[str]) -> Format:
    """Return the first format whose signature is among these column keys."""
    for candidate in FORMATS:
        if all(any(option in keys for option in part.split("|")) for part in candidate.signature.split()):
            return candidate
    return GENERIC
