"""A stored run owns its settings."""

import shutil

import pytest
from helpers import TINY, checkpoint_names, load, metrics_of, set_of

from sifivits import UserError
from sifivits.checkpoint.files import saved_steps
from sifivits.cli import main
from sifivits.config import layers
from sifivits.config.keys import with_values
from sifivits.config.loading import load_config
from sifivits.training.run_config import load_launch_config, store_settings


@pytest.fixture
def launch(tmp_path, monkeypatch):
    """Resolves and stores the settings as training does, and gives the config."""
    monkeypatch.chdir(tmp_path)

    def launch(text, *overrides):
        if text is not None:
            (tmp_path / "mine.yaml").write_text(text, encoding="utf-8")
        config, _, launch.notes, given, *_ = load_launch_config(
            text and "mine.yaml", overrides, "mine"
        )
        chosen = {"model.tones": False, "model.languages": [], "model.context_channels": 0}
        chosen["model.styles"] = []
        config = with_values(config, chosen)  # as preparing a corpus does
        store_settings(tmp_path / "logs" / "mine", config, given)
        (tmp_path / "logs" / "mine" / "G_1.pth").touch()
        return config

    return launch


def test_a_forgotten_override_stays_until_the_user_changes_that_key(launch):
    text = "base: cpu\ntrain: {batch_size: 16}"
    first = launch(text, "train.batch_size=4", "loss.mel=30")
    assert launch(text) == launch(None) == first
    edited = launch("base: cpu\ntrain: {batch_size: 12}")
    assert (edited.train.batch_size, edited.loss.mel) == (12, 30)
    assert launch(None, "train.batch_size=4") == first


def test_a_line_that_is_removed_goes_back_to_the_recipe_or_the_default(launch):
    launch("base: cpu\ntrain: {batch_size: 16, max_minutes: 5}")
    train = launch("base: cpu").train
    assert (train.batch_size, train.max_minutes) == (8, None)


def test_a_recipe_that_changes_leaves_the_run_alone_and_says_so(launch, tmp_path, monkeypatch):
    first = launch("base: cpu")
    recipes = shutil.copytree(layers.RECIPES, tmp_path / "recipes")
    (recipes / "cpu.yaml").write_text("model: {latent_channels: 6}", encoding="utf-8")
    monkeypatch.setattr(layers, "RECIPES", recipes)
    assert launch("base: cpu") == first
    assert "keeps its own model.latent_channels" in launch.notes[0]
    with pytest.raises(UserError, match="started from the recipe cpu, not 22khz"):
        launch("base: 22khz")


def test_an_edit_of_the_runs_own_config_applies(launch, tmp_path):
    launch("base: cpu")
    stored = tmp_path / "logs" / "mine" / "config.yaml"
    stored.write_bytes(stored.read_bytes().replace(b"batch_size: 8", b"batch_size: 5"))
    assert launch(None).train.batch_size == 5
    stored.write_bytes(stored.read_bytes().replace(b"batch_size:", b"batch_sise:"))
    with pytest.raises(UserError, match=r"config\.yaml: train\.batch_sise is not a setting"):
        launch(None)


def end_of_cosine(project, *overrides):
    """Train, and return the end that the run's newest checkpoint has."""
    run = project.train(*overrides)
    return load(run, "G", saved_steps(run)[0])["config"]["schedule"]["steps"]


def test_a_cosine_stretches_with_the_run_unless_the_user_sets_its_end(project):
    first = ["schedule.name=cosine", "schedule.steps=2"]
    assert end_of_cosine(project, *first, "train.max_steps=1") == 2
    assert end_of_cosine(project, *first, "train.max_steps=3") == 3
    assert end_of_cosine(project, *first, "train.max_steps=4") == 4  # not undone by the repeat
    assert end_of_cosine(project, "train.max_steps=5", "schedule.steps=4") == 4
    assert end_of_cosine(project, "train.max_steps=6") == 4


def test_more_steps_in_the_runs_own_config_stretch_too(project):
    stored = project.train("schedule.name=cosine", "schedule.steps=2") / "config.yaml"
    stored.write_bytes(stored.read_bytes().replace(b"max_steps: 2", b"max_steps: 3"))
    assert end_of_cosine(project) == 3


def test_a_value_that_the_user_has_set_follows_no_other(launch):
    text = "base: cpu\noptimizer: {learning_rate: %s, muon_learning_rate: 4e-3}"
    first = launch(text % "1e-3", "optimizer.D.learning_rate=1e-4").optimizer
    second = launch(text % "1e-4").optimizer
    assert (second.muon_learning_rate, second.D.learning_rate) == (4e-3, 1e-4)
    assert second.D.muon_learning_rate == pytest.approx(first.D.muon_learning_rate / 10)
    assert not launch.notes


def test_a_removed_line_gives_what_a_new_run_would_have(launch):
    launch("model.prior: gaussian\nloss.kl: 0.8")
    assert launch("model.prior: gaussian").loss.kl == 0.5


@pytest.mark.parametrize(
    ("prior", "gentle"),
    [("flow_matching", ("text_encoder",)), ("gaussian", ("text_encoder", "flow"))],
)
def test_finetune_trains_the_flow_gently_only_in_a_gaussian_prior(prior, gentle):
    assert load_config("finetune", [f"model.prior={prior}"]).optimizer.gentle_parts == gentle


def test_a_dictionary_file_that_is_gone_does_not_stop_the_run(launch, tmp_path):
    launch("base: cpu", f"data.dictionary={tmp_path}/gone.txt")
    assert launch(None).data.dictionary is None
    assert "keeps the entries" in launch.notes[0]


def test_a_file_that_only_looks_like_a_checkpoint_does_not_make_a_stored_run(project):
    (folder := project.root / "run").mkdir(parents=True)
    (folder / "G_pretrained.pth").touch()
    assert project.launch_config("train.seed=7").config.train.seed == 7


def test_mistakes(launch, capsys):
    launch("base: cpu")
    for arguments, message in [([], "Give -c CONFIG"), (["-m", "mone"], "Did you mean mine?")]:
        assert main(["train", *arguments]) == 2
        assert message in capsys.readouterr().err


def test_a_finished_run_trains_on_by_its_name_from_its_checkpoints_alone(project):
    settings = [
        *project.settings,
        "schedule.name=cosine",
        "schedule.floor=0.01",
        "schedule.steps=2",
    ]
    assert main(["train", "-c", str(TINY), "-m", "run", *settings]) == 0
    run = project.root / "run"
    for name in ("config.yaml", "given.json"):
        (run / name).unlink()
    assert main(["train", "-m", "run", *project.settings, "train.max_steps=4"]) == 0
    assert checkpoint_names(run) == set_of(2, 4)
    assert metrics_of(run)[2]["schedule/learning_rate"] == pytest.approx(2e-4 * 0.505)


def test_what_the_corpus_decided_stays_when_the_user_says_auto_again(launch):
    launch("base: cpu", "data.frontend=espeak", "data.language=de", "model.tones=false")
    config = launch(None, "data.frontend=auto", "data.language=auto", "model.tones=null")
    assert (config.data.frontend, config.data.language, config.model.tones) == (
        "espeak",
        "de",
        False,
    )


def test_a_line_that_is_deleted_from_the_runs_config_keeps_its_value(launch, tmp_path):
    first, path = launch("base: cpu"), tmp_path / "logs/mine/config.yaml"
    lines = path.read_text(encoding="utf-8").splitlines()
    kept = [x for x in lines if not x.strip().startswith(("kl:", "latent_mel:", "average_decay:"))]
    assert len(kept) == len(lines) - 3
    path.write_text("\n".join(kept), encoding="utf-8")
    assert launch(None) == first


def test_a_base_never_replaces_the_sizes_of_a_recipe_unasked(launch, trained, tmp_path):
    with pytest.raises(UserError, match=r"other sizes than the recipe 22khz.*inherit=true"):
        launch("base: 22khz\nfinetune: {base: 'builtin:en'}")
    shutil.copy(trained / "G_2.pth", tmp_path / "weights.pth")
    config = launch("base: 22khz\nfinetune: {base: weights.pth, inherit: true}")
    assert config.model.latent_channels == 4
    assert config.discriminator == load_config("22khz").discriminator
