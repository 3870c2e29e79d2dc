"""The options of a command that takes several studies."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from finelocus.cli.options import Options, together
from finelocus.errors import InputError

PER_STUDY = ("ld", "n", "cases", "controls", "reference_size", "trait", "ld_variants", "keep", "dataset", "in_sample")
ANSWERS = ("yes", "no", "true", "false")

joining = together(
    click.option("--ancestries", is_flag=True, help="The studies are of one trait, in separate groups of people."),
    click.option(
        "--name", "names", multiple=True, metavar="NAME", help="Once for each study. Default: its file's name."
    ),
    click.option(
        "--trait-correlation",
        metavar="X|FILE",
        help="The correlation of z at null variants, from people in common: a number or a matrix. Default: estimated.",
    ),
    click.option(
        "--sharing", type=float, metavar="P", help="The prior that a variant acts on several traits. Default: 0.2."
    ),
    click.option(
        "--presence", type=float, metavar="P", help="The prior that it acts in a given ancestry. Default: 0.8."
    ),
)


class SeveralStudies(click.Command):
    """A command in which some options are given once for all studies, or once for each."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        for place, option in enumerate(self.params):
            if isinstance(option, click.Option) and option.name in PER_STUDY:
                about = f"{option.help} Once for all studies, or once for each"
                if option.is_flag:
                    self.params[place] = click.Option(
                        option.opts, type=bool, multiple=True, metavar="[yes|no]", help=f"{about} with yes or no."
                    )
                else:
                    option.multiple, option.help = True, f"{about}."

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """A bare --in-sample means yes, and must not take the file that follows it for its answer."""
        following = [*args[1:], ""][: len(args)]
        bare = (
            arg == "--in-sample" and after.lower() not in ANSWERS for arg, after in zip(args, following, strict=True)
        )
        return super().parse_args(ctx, [f"{arg}=yes" if own else arg for arg, own in zip(args, bare, strict=True)])


def studies(count: int, options: Options) -> list[Options]:
    """The options as each study sees them."""
    own = [dict(options) for _ in range(count)]
    for name in PER_STUDY:
        values = options.get(name) or (False if name == "in_sample" else None,)
        if len(values) not in (1, count):
            raise InputError(
                f"--{name.replace('_', '-')} is given {len(values)} times for {count} studies. "
                "Give it once for all, or once for each in the order of the files."
            )
        for study, value in zip(own, values * (count // len(values)), strict=True):
            study[name] = value
    if not all(study["in_sample"] for study in own):  # a panel's size is then for those that have a panel
        own = [study | {"reference_size": None} if study["in_sample"] else study for study in own]
    return list(own)


def study_names(files: Sequence[Path], studies: list[Options], given: Sequence[str]) -> list[str]:
    """As given, or else after the traits or the files."""
    if given:
        if not len(files) == len(given) == len(set(given)):
            raise InputError(f"Give --name {len(files)} times, with a different name for each study, or leave it out.")
        return list(given)
    stems = [Path(file.name.removesuffix(".gz").removesuffix(".bgz")).stem for file in files]
    names = [study["trait"] or stem for study, stem in zip(studies, stems, strict=True)]
    return names if len(set(names)) == len(names) else [f"{stem}_{number}" for number, stem in enumerate(stems, 1)]


def joint_options(names: list[str], options: Options) -> dict[str, Any]:
    """The keywords that ``finemap_traits`` or ``finemap_ancestries`` has beyond those of ``finemap``."""
    from finelocus.io.trait_correlation import read_trait_correlation

    given = {name: options[name] for name in ("sharing", "presence", "trait_correlation") if options[name] is not None}
    if options["ancestries"] and given.keys() - {"presence"}:
        raise InputError("--sharing and --trait-correlation are for traits. With --ancestries, use --presence.")
    if not options["ancestries"] and "presence" in given:
        raise InputError("--presence is for ancestries. Give --ancestries too, or use --sharing for traits.")
    if "trait_correlation" in given:
        try:
            given["trait_correlation"] = float(given["trait_correlation"])
        except ValueError:
            given["trait_correlation"] = read_trait_correlation(given["trait_correlation"], names)
    return given | {"names": names}
