"""The commands that work on a corpus: `slice`, `check`, `prepare` and `init`."""

import logging
import math
from argparse import Namespace
from pathlib import Path

from sifivits.cli import outputs
from sifivits.cli.commands import launch_of, load_inherited
from sifivits.cli.outputs import Output, check_outputs
from sifivits.data_utils.preprocess.prepare import NoClipsError, prepare
from sifivits.data_utils.preprocess.resolve_config import apply_corpus
from sifivits.utils.errors import UserError, counted
from sifivits.utils.files import write_json, write_text
from sifivits.utils.system import shell_command
from sifivits.utils.terminal import print_table, printable

log = logging.getLogger(__name__)


def slice_recordings(arguments: Namespace) -> None:
    from sifivits.curation import slice_lists, slicing

    kind = outputs.Kind("a list", lambda path: (path.parent / slice_lists.STATE).is_dir())
    lists = [Output(arguments.output / name, kind) for name in slice_lists.LISTS]
    recordings = slicing.recordings_in(arguments.recordings)
    check_outputs(lists, [*recordings, arguments.text])
    slicing.slice_recordings(
        recordings,
        arguments.output,
        script_path=arguments.text,
        language=arguments.language,
        asr_model=arguments.recogniser,
    )
    log.info("Next: %s", shell_command("sifivits", "init", arguments.output, "-o", "voice.yaml"))


def check(arguments: Namespace) -> None:
    launch = launch_of(arguments)
    config, inherited = launch.config, load_inherited(launch)
    wanted = [Output(arguments.json, outputs.SUSPECTS), Output(arguments.html, outputs.PAGE)]
    check_outputs([*wanted, Output(arguments.output, outputs.EDITED)], [arguments.config])
    from sifivits.curation.suspects import exclusion_list, find_suspects, render_findings

    if config.data.audio_only and not config.data.train:
        raise UserError("check needs transcribed clips. Set data.train, or run `sifivits prepare`.")
    corpus = prepare(config, inherited)
    suspects, notes = findings = find_suspects(corpus, arguments.recogniser)
    if arguments.json:
        report = {"clips": len(corpus.clips), "suspects": [x.as_json() for x in suspects]}
        write_json(arguments.json, report | {"notes": notes})
    if arguments.html:
        write_text(arguments.html, render_findings(findings, corpus))
    if arguments.output:
        write_text(
            arguments.output, exclusion_list(suspects, arguments.output, config.data.exclude)
        )
    for suspect in suspects:
        print(printable(f"{suspect.row} {suspect.reason}."))
    for note in notes:
        log.warning("%s", note)
    log.info("%s among %s.", counted(len(suspects), "suspect"), counted(len(corpus.clips), "clip"))
    if suspects and not arguments.output:
        log.info("To train without them, write their list with -o, and set data.exclude to it.")


def run_prepare(arguments: Namespace) -> None:
    from sifivits.data_utils.preprocess import report
    from sifivits.data_utils.preprocess.cache import Manifest
    from sifivits.training.run_config import has_checkpoints

    launch = launch_of(arguments)
    check_outputs([Output(arguments.json, outputs.CORPUS_REPORT)], [arguments.config])
    for note in launch.notes:
        log.info("%s", note)
    folder = launch.folder / report.FOLDER
    manifest = Manifest(folder / report.MANIFEST_FILE)
    try:
        corpus = prepare(launch.config, load_inherited(launch), manifest)
    except NoClipsError as error:
        if arguments.json:
            write_json(arguments.json, report.as_json(None, error.skipped))
        raise
    apply_corpus(launch.config, corpus)  # this refuses what training would refuse
    findings = report.as_json(corpus)
    if arguments.json:
        write_json(arguments.json, findings)
    try:
        write_json(folder / report.FILE, findings)
        report.write_plots(corpus, folder)
        if not has_checkpoints(launch.folder):  # a stored run may need its earlier readings
            manifest.save()
    except UserError as error:  # the cache is filled even so
        log.warning("%s Set run.root to get the report and plots.", error)
    else:
        log.info("The report, and plots of length and pitch, are in %s.", folder)
    for message in corpus.excess_skip_errors:
        log.warning("Training will not start. %s", message)
    print_table(report.speaker_table(corpus))


def init(arguments: Namespace) -> None:
    from sifivits.curation.init_config import advise, measure_corpus

    corpus, output, budget = arguments.corpus, arguments.output, arguments.minutes
    check_outputs([Output(output, outputs.EDITED._replace(suffixes=(".yaml", ".yml")))], [corpus])
    if budget is not None and not 0 < budget < math.inf:
        raise UserError(f"--minutes is {budget:g}. Give a positive number of minutes.")
    language = [f"data.language={arguments.language}"] if arguments.language else []
    found = measure_corpus(corpus, arguments.overrides + language)
    import torch

    # A relative path in a config starts from the config's folder.
    place = corpus if output.parent == Path() else corpus.absolute()
    advice = advise(place, found, budget, gpus=torch.cuda.device_count())
    write_text(output, advice.config)
    print(printable(f"Wrote {output}. {advice.time}"))
    print(printable(advice.base))
    print(printable(f"Next: {shell_command('sifivits', 'train', '-c', output)}"))
