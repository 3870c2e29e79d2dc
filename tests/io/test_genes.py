import gzip

import pytest

from finelocus.errors import InputError
from finelocus.io.genes import read_genes

GTF = """#!genome-build GRCh38
chr1\tHAVANA\texon\t101\t150\t.\t+\t.\tgene_id "G1"; gene_type "protein_coding"; gene_name "ALPHA";
chr1\tHAVANA\texon\t380\t400\t.\t+\t.\tgene_id "G1"; gene_type "protein_coding"; gene_name "ALPHA";
chr1\tCurated Genomic\tgene\t901\t950\t.\t-\t.\tgene_id "G2"; gene_biotype "lncRNA";
chr2\tHAVANA\tgene\t101\t400\t.\t-\t.\tgene_id "G3"; gene_name "GAMMA";
"""
BED = "track name=genes\n1\t100\t400\tALPHA\t0\t+\t100\t400\n1\t900\t950\tG2\t.\t-\n2\t100\t400\tGAMMA\t0\t-\n"
GENES = [("ALPHA", "1", 101, 400, "+"), ("G2", "1", 901, 950, "-"), ("GAMMA", "2", 101, 400, "-")]


def written(tmp_path, text):
    path = tmp_path / "genes.gz"
    path.write_bytes(gzip.compress(text.encode()))
    return path


@pytest.mark.parametrize("text", [GTF, BED])
@pytest.mark.parametrize("separator", ["\t", ",", ";", " ", "   "])
def test_both_formats_give_the_same_genes(tmp_path, text, separator):
    text = "\ufeffMy genes\n\n" + text.replace("\t", separator) + "\n"
    assert read_genes(written(tmp_path, text.replace("\n", "\r\n"))).drop("coding").rows() == GENES


def test_a_gene_whose_intron_spans_the_region_is_kept_whole(tmp_path):
    assert read_genes(written(tmp_path, GTF), "chr1:200-300").rows() == [(*GENES[0], True)]
    assert read_genes(written(tmp_path, GTF), "1:950-999").rows() == [(*GENES[1], False)]
    assert read_genes(written(tmp_path, BED), "3:1-999").is_empty()


@pytest.mark.parametrize(
    "text",
    [
        BED + "Total\t1100\t1750\n",
        "Strand;Gene;End;Start;Chr\n+;ALPHA;400;100;chr1\n-;G2;950;900;chr1\n-;GAMMA;400;100;chr2\nTotal;;1750;1100;\n",
        "Gene name,Chromosome/scaffold name,Gene start (bp),Gene end (bp),Strand\n"
        "ALPHA,1,101,400,1\nG2,1,901,950,-1\nGAMMA,2,101,400,-1\n",
    ],
)
def test_tables_from_spreadsheets_and_biomart(tmp_path, text):
    assert read_genes(written(tmp_path, text)).drop("coding").rows() == GENES


def test_bed_needs_only_three_columns(tmp_path):
    genes = read_genes(written(tmp_path, "chrom\tstart\tend\nX\t0\t1e+01\nX\t20\t30\tMy gene\n"))
    assert genes.rows() == [("", "X", 1, 10, ".", True), ("My gene", "X", 21, 30, ".", True)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1\t400\t100\tA\n", "A ends before it starts"),
        ("# nothing\n", "lists no genes"),
        ("rsid beta se\nrs1 0.1 0.2\n", "neither GTF nor BED"),
        (BED + "2\t500\n", "line 5: not a BED record"),
        ("1\tx\tgene\t1\t9\t.\t+\t.\tID=a\n", "neither GTF nor BED"),
        ("1\t1,000\t4,000\tA\n1\t10\t40\tB\n", "line 1: not a BED record"),
        (GTF + "1\tx\tgene\t1\t9\t.\t+\t.\tID=a\n", "line 6: not a GTF record"),
    ],
)
def test_other_files_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_genes(written(tmp_path, text))
