"""Each format gives its source's own audio. `pytest -s` prints the differences."""

import json
import os
import string

import numpy as np
import pytest
import safetensors.torch
import torch
from helpers import load, text_batch_of
from tiny_vits import (
    HIGH,
    SYMBOLS,
    piper_description,
    transformers_network,
    vits_discriminator,
    vits_network,
    write_json,
    write_piper_checkpoint,
    write_transformers_voice,
    write_vits_voice,
)

from sifivits import UserError, Voice
from sifivits.batch import Pitch, TextBatch
from sifivits.cli import main
from sifivits.commons import Noise, sequence_mask
from sifivits.importing.importer import VoiceCopy, import_voice, read_source
from sifivits.importing.locations import locate
from sifivits.importing.piper_files import config_path, find_model
from sifivits.importing.tensor_files import renamed
from sifivits.importing.transformers_folder import VITS_NAMES
from sifivits.importing.weights import discriminator_weights
from sifivits.sifigan.discriminators import WaveformDiscriminator
from sifivits.text.frontends.plain import _romanizer
from sifivits.text.symbols import TokenSequence
from sifivits.text.tokenizer import Tokenizer, token_sequences

pytestmark = pytest.mark.usefixtures("_brief_import")

LETTERS = "k " + string.ascii_lowercase.replace("k", "") + "'"
ROWS = ["_", *SYMBOLS[3:], *"0123456"]  # as many as the tiny network has


def copy_of(location):
    return VoiceCopy(read_source(locate(str(location))))


def ids_of(copy, text):
    tokenizer = Tokenizer(copy.config, copy.symbols)
    return token_sequences(tokenizer.tokenize_transcript(text))[0].ids


def with_blanks(rows):
    return [0, *(value for row in rows for value in (row, 0))]


def difference(copy, text, audio, speaker=0):
    """The lengths are equal only if the source's duration predictor was read rightly too."""
    ids = ids_of(copy, text)
    durations = copy.durations(ids, speaker, Noise(0)).ceil()
    assert len(durations.unique()) > 1
    ours = copy.speak(ids, speaker, durations, Noise(0)).audio
    assert ours.shape == audio.shape
    assert audio.std() > 0.01
    return float((ours - audio).abs().max())


@torch.no_grad()
def vits_audio(network, rows, speaker=0):
    inputs = torch.tensor([rows]), torch.tensor([len(rows)]), torch.tensor([speaker])
    return network.infer(*inputs, noise_scale=0, noise_scale_w=0)[0].flatten()


@torch.no_grad()
def transformers_audio(network, rows, speaker=None):
    network.noise_scale = network.noise_scale_duration = 0
    return network(torch.tensor([rows]), speaker_id=speaker).waveform[0]


@pytest.mark.parametrize(
    ("sizes", "add_blank"),
    [
        ({"num_speakers": 3, "speaker_embedding_size": 6}, True),
        ({"use_stochastic_duration_prediction": False, "use_bias": False}, False),
    ],
)
def test_a_transformers_folder_gives_its_audio(sizes, add_blank, tmp_path):
    network, text = transformers_network(**sizes), "Hello, it's a dark night!"
    tokenizer = write_transformers_voice(tmp_path, network, LETTERS, add_blank=add_blank)
    speaker, copy = 2 if "num_speakers" in sizes else 0, copy_of(tmp_path)
    audio = transformers_audio(network, tokenizer(text).input_ids, speaker)
    assert difference(copy, text, audio, speaker) < 1e-4
    assert (copy.config.audio.sample_rate, copy.config.data.language) == (16000, "en")


@pytest.mark.parametrize(
    ("letters", "options", "text"),
    [
        ("|น้ำ ดี", {"language": "tha"}, "น้ำ ดี"),  # NFKC would split the vowel
        ("|aţr", {"language": "ron"}, "Țara"),
        ("|abAc", {"language": "ikk"}, "ABCa"),
        ("| abcdefghimoprstv", {"language": "rus", "is_uroman": True}, "Привет, мир"),
    ],
)
def test_a_text_gives_the_ids_of_the_tokenizer(letters, options, text, tmp_path, monkeypatch):
    if options.get("is_uroman"):  # its tables take seconds to load, so the two share them
        romanizer = _romanizer().__self__
        monkeypatch.setattr("uroman.Uroman", lambda: romanizer)
    tokenizer = write_transformers_voice(tmp_path, transformers_network(), letters, **options)
    copy = copy_of(tmp_path)
    rows = [copy.source.symbols[copy.symbols.symbols[index]] for index in ids_of(copy, text)]
    assert rows[1:-1] == tokenizer(text).input_ids
    assert len(rows) > 2 * 4


@pytest.mark.parametrize("add_blank", [True, False])
def test_a_vits_checkpoint_gives_its_audio(add_blank, tmp_path):
    """One of the voices has conditioning layers that its single speaker never uses."""
    network, names = vits_network(n_speakers=2 * add_blank, **HIGH), ["x", "y"] * add_blank
    data = {"add_blank": add_blank}
    write_vits_voice(tmp_path, network, None, data, HIGH, symbols=ROWS, speakers=names)
    copy, rows = copy_of(tmp_path), [ROWS.index(letter) for letter in "ma so, ti?"]
    audio = vits_audio(network, with_blanks(rows) if add_blank else rows, int(add_blank))
    assert difference(copy, "Ma so, ti?", audio, int(add_blank)) < 1e-4
    assert copy.speakers == (names or ["default"])


def test_the_stochastic_durations_are_those_of_vits(tmp_path):
    network = vits_network(n_speakers=2)
    copy = copy_of(write_vits_voice(tmp_path, network, symbols=ROWS))
    text = "the quick brown fox"
    rows = torch.tensor([with_blanks(map(ROWS.index, text))])
    hidden, *_, mask = network.enc_p(rows, torch.tensor([rows.shape[1]]))
    speaker = network.emb_g.weight[1:, :, None]
    torch.manual_seed(0)  # so much noise also reaches the tails of the splines
    theirs = network.dp(hidden, mask, g=speaker, reverse=True, noise_scale=3).flatten()
    torch.manual_seed(0)
    ours = copy.durations(copy.symbols.encode(text), 1, Noise(3)).log()
    torch.testing.assert_close(ours, theirs, atol=1e-3, rtol=0)


def test_the_original_symbols_are_read_with_espeak(tmp_path):
    network = vits_network(n_vocab=178)
    path = write_vits_voice(tmp_path, network, data={"text_cleaners": ["english_cleaners2"]})
    # Before version 1.6, torch wrote no archive.
    torch.save(torch.load(path), path, _use_new_zipfile_serialization=False)
    audio = vits_audio(network, with_blanks([50, 83, 54, 156, 57, 135, 4]))
    assert difference(copy_of(path), "Hello.", audio) < 1e-4


def test_a_transformers_model_for_training_gives_its_discriminator(tmp_path):
    """finetune-hf-vits stores it beside the other weights, with another name for its last layer."""
    write_transformers_voice(tmp_path, transformers_network(), LETTERS)
    theirs, path = vits_discriminator(), tmp_path / "model.safetensors"
    weights = safetensors.torch.load(path.read_bytes())
    for name, weight in theirs.state_dict().items():
        weights[f"discriminator.{name.replace('conv_post', 'final_conv')}"] = weight
    safetensors.torch.save_file(weights, path)
    copy, wave = copy_of(tmp_path), torch.randn(1, 700)
    mpd = WaveformDiscriminator(copy.config.discriminator)
    mpd.load_state_dict(discriminator_weights(copy.config, copy.source), strict=False)
    expected = theirs["discriminators"][1](wave[:, None])[0]
    score = mpd(wave)["period_2"].score.flatten(1)
    torch.testing.assert_close(score, expected, atol=1e-4, rtol=1e-4)


def test_a_fork_keeps_its_composed_letters_and_learns_from_its_named_speakers(tmp_path):
    rows, data = [*ROWS[:-1], "й"], {"text_cleaners": ["russian_cleaners"]}
    speakers = {"Zoe\u0308": 7, "Ann": 30}
    network = vits_network(n_speakers=50)
    path = write_vits_voice(tmp_path, network, None, data, symbols=rows, speakers=speakers)
    audio = vits_audio(network, with_blanks(map(rows.index, "maй so")), 7)
    assert difference(copy_of(path), "maй so", audio, 7) < 1e-4
    import_voice(path, tmp_path / "voice")
    assert set(load(tmp_path / "voice", "G", 0)["median_f0"]) == {"Zoë", "Ann"}


def test_a_download_of_mms_has_its_language_and_its_licence(tmp_path):
    path = write_vits_voice(tmp_path / "swh", network := vits_network())
    path.with_name("vocab.txt").write_text("\n".join(["ŋ", *ROWS[1:], ""]), encoding="utf-8")
    copy = copy_of(path)
    assert difference(copy, "Ŋa a", vits_audio(network, with_blanks([0, 5, 1, 5]))) < 1e-4
    assert copy.config.data.language == "sw"
    assert "non-commercial" in copy.source.provenance.licence


def test_a_piper_checkpoint_gives_its_audio_latent_and_scores(tmp_path):
    from piper.train.vits.mel_processing import spectrogram_torch

    network, discriminator = vits_network(n_speakers=2), vits_discriminator()
    description = piper_description(["b", "a"])
    copy = copy_of(write_piper_checkpoint(tmp_path, network, description, discriminator))
    rows = with_blanks([description["phoneme_id_map"][letter][0] for letter in "ma so ti"])
    audio = vits_audio(network, [1, *rows, 2], 1)
    assert difference(copy, "ma so ti", audio, 1) < 1e-4

    wave, speaker = audio[None], network.emb_g.weight[1:, :, None]
    magnitude = spectrogram_torch(wave, 1024, 16000, 256, 1024)
    _, mean, *_ = network.enc_q(magnitude, torch.tensor([magnitude.shape[2]]), speaker)
    no_pitch = Pitch(torch.zeros(1, mean.shape[2]), torch.zeros(1, mean.shape[2], dtype=bool))
    ours = copy.synthesizer.autoencoder.encode(wave, no_pitch, speaker)
    torch.testing.assert_close(ours, mean, atol=1e-3, rtol=1e-3)

    mpd = WaveformDiscriminator(copy.config.discriminator)
    mpd.load_state_dict(discriminator_weights(copy.config, copy.source), strict=False)
    for theirs in discriminator["discriminators"][1:]:
        score = mpd(wave)[f"period_{theirs.period}"].score.flatten(1)
        torch.testing.assert_close(score, theirs(wave[:, None])[0], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("add_blank", [True, False])
def test_padding_changes_no_state_of_an_imported_text_encoder(add_blank, tmp_path):
    copy = copy_of(
        write_vits_voice(tmp_path, vits_network(), None, {"add_blank": add_blank}, symbols=ROWS)
    )
    short, long = (copy.symbols.encode(text) for text in ("ma", "so la ti"))
    batch = TextBatch.of([TokenSequence.plain(short), TokenSequence.plain(long)], len(long) + 1)
    mask = sequence_mask(torch.tensor([len(short), len(long)]), len(long) + 1)
    text_side, speaker = copy.synthesizer.text_side, copy.synthesizer.embeddings(torch.tensor([0]))
    padded = text_side.text_encoder(batch, mask, speaker.vector).hidden
    alone = text_side.encode(text_batch_of(short), speaker).hidden
    torch.testing.assert_close(padded[:1, :, : len(short)], alone)


def test_a_base_gives_its_posterior_its_discriminator_and_its_licence(
    project, filelist, tmp_path, caplog
):
    source = tmp_path / "source"
    write_vits_voice(source, vits_network(), vits_discriminator(), symbols=ROWS)
    (source / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n", encoding="utf-8")
    brief = ["train.max_steps=1", "train.eval_samples=0", "train.scoring_share=0"]
    brief += ["train.batch_size=1", "train.processes=1", "train.segment_frames=8"]
    settings = [*project.settings, *brief, f"finetune.base={source}/G_900.pth"]
    assert main(["train", "-c", "finetune", "-m", "run", *settings]) == 0
    assert "G starts from random weights in: autoencoder.vocoder." in caplog.text
    assert "D starts from random weights in: discriminators.fft_512." in caplog.text
    assert "Fitting one" not in caplog.text
    assert Voice.load(project.root / "run").say("Ma so.", pitch=3).seconds > 0
    assert main(["export", str(project.root / "run"), "-o", str(tmp_path / "v.pth")]) == 0
    card = (tmp_path / "v.pth.md").read_text(encoding="utf-8")
    assert "| Licence of source/G\\_900.pth | cc-by-nc-4.0 |" in card

    (imported,) = project.root.glob("run/base/G_900-*")
    voice, recording = Voice.load(imported), filelist.parent / "wavs/000.wav"
    assert voice.resynthesize(recording).seconds == voice.convert(recording).seconds > 0
    for call in (voice.resynthesize, voice.convert):
        with pytest.raises(UserError, match="until it is fine-tuned"):
            call(recording, pitch=2)


@pytest.mark.slow
@pytest.mark.parametrize("add_blank", [True, False])
def test_an_import_passes_the_parity_check_of_an_onnx_export(add_blank, tmp_path):
    path = write_vits_voice(tmp_path, vits_network(), None, {"add_blank": add_blank}, symbols=ROWS)
    imported = import_voice(path, tmp_path / "voice")
    assert main(["export", str(imported), "-o", str(tmp_path / "v.onnx")]) == 0


def test_a_voice_of_another_script_learns_its_timing_from_random_words(tmp_path, caplog):
    write_transformers_voice(tmp_path, transformers_network(), "| абвгдa", language="rus")
    assert main(["import-vits", str(tmp_path), "-o", str(folder := tmp_path / "out")]) == 0
    assert "random words" in caplog.text
    assert "non-commercial" in load(folder, "G", 0)["provenance"]["licence"]
    assert Voice.load(folder).say("Баба да.").seconds > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"flow.flows.0.pre_transformer.weight": torch.ones(1)},
            "have: flow.flows.0.pre_transformer",
        ),
        ({"dec.conv_post.weight": None}, "lacks the weight dec.conv_post.weight"),
        ({"dec.conv_post.weight": torch.ones(4, 4, 7)}, r"dec.conv_post has the shape \[4, 4, 7\]"),
        ({"dp.flows.3.pre.weight": torch.ones(3, 1, 1)}, "its duration predictor, dp,"),
        ({"enc_q.pre.weight": torch.ones(16, 80, 1)}, "not a linear spectrogram"),
        ({"enc_p.emb.weight": torch.ones(99, 16)}, "has 99 symbols, but 38 are known"),
        ({"dec.conv_pre.bias": torch.full([32], torch.nan)}, "not finite"),
    ],
)
def test_another_architecture_is_refused_by_the_name_of_its_part(changes, message, tmp_path):
    path = write_vits_voice(tmp_path, network := vits_network(), symbols=ROWS)
    torch.save({"model": network.state_dict() | changes}, path)
    with pytest.raises(UserError, match=message):
        import_voice(path, tmp_path / "out")
    assert not list(tmp_path.glob("out/*"))


def test_a_wrong_folder_says_what_to_do(tmp_path, trained):
    write_transformers_voice(tmp_path, transformers_network(), LETTERS)
    config = json.loads((tmp_path / "config.json").read_bytes())
    with pytest.raises(UserError, match="import-vits"):
        Voice.load(tmp_path)
    for damage, message in [
        (lambda: (tmp_path / "model.safetensors").write_bytes(b"0"), "download it again"),
        ((tmp_path / "vocab.json").unlink, "lacks vocab.json"),
        (
            lambda: write_json(tmp_path / "config.json", config | {"hidden_act": "gelu"}),
            "hidden_act",
        ),
        ((tmp_path / "model.safetensors").unlink, "holds no .pth"),
    ]:
        damage()
        with pytest.raises(UserError, match=message):
            copy_of(tmp_path)
    with pytest.raises(UserError, match="needs no import"):
        copy_of(trained)


def test_a_checkpoint_runs_no_code(tmp_path):
    class Call:
        def __init__(self, *call):
            self.call = call

        def __reduce__(self):
            return self.call

    made, path = tmp_path / "made", write_vits_voice(tmp_path, vits_network(), symbols=ROWS)
    content = torch.load(path)
    torch.save(content | {"extra": Call(open, (str(made), "w"))}, path)
    assert read_source(path).has_posterior
    torch.save(content | {"learning_rate": np.float64(2e-4), "random": np.arange(3)}, path)
    assert read_source(path).has_posterior
    torch.save(content | {"extra": Call(os.mkdir, (str(made),))}, path)
    with pytest.raises(UserError, match="would run code"):
        read_source(path)
    assert not made.exists()


def with_weights(network, weights, name_of=str):
    """Give a network the weights of a Piper voice. What its graph lacks stays random."""
    state = network.state_dict()
    for key, own in state.items():
        name, norm = key, key.endswith(("_g", "original0"))
        for ending in (
            "weight_g",
            "weight_v",
            *(f"parametrizations.weight.original{i}" for i in "01"),
        ):
            name = name.replace(ending, "weight")
        name = name_of(name).replace(".gamma", ".weight").replace(".beta", ".bias")
        if name in weights and "emb_g" not in name:
            own.copy_(torch.norm_except_dim(weights[name]) if norm else weights[name].view_as(own))
    return network


@pytest.mark.slow
@pytest.mark.network
@pytest.mark.parametrize("layout", ["piper", "vits", "transformers"])
def test_real_weights_give_the_audio_of_each_format(layout, tmp_path):
    """transformers has only the residual blocks of Piper's `high` voices."""
    model = find_model("en_GB-cori-high" if layout == "transformers" else "en_US-ljspeech-medium")
    piper, text = copy_of(model), "The birch canoe slid on the smooth planks."
    source, symbols = piper.source, [chr(0xE000 + row) for row in range(256)]
    for symbol in piper.symbols.phonemes:
        symbols[source.symbols[symbol]] = symbol
    phonemizer = Tokenizer(piper.config, piper.symbols).phonemizer
    language = piper.config.data.language if layout == "piper" else "en-us"
    rows = with_blanks(source.symbols[x] for x in phonemizer.phonemize(text, language).symbols)
    if layout == "transformers":
        from transformers import VitsConfig, VitsModel

        network = VitsModel(VitsConfig(vocab_size=256, sampling_rate=22050)).eval()
        with_weights(network, source.weights, lambda name: renamed(name, VITS_NAMES))
        own = source.run([1, *rows, 2], 0).audio
        assert abs(transformers_audio(network, [1, *rows, 2]).numpy() - own).max() < 1e-3
        write_transformers_voice(path := tmp_path, network, symbols, phonemize=True, language=None)
        audio = transformers_audio(network, rows)
    else:
        sizes = {"n_vocab": 256, "inter_channels": 192, "hidden_channels": 192, "n_layers": 6}
        sizes |= {"filter_channels": 768, "upsample_initial_channel": 256, "gin_channels": 0}
        decoder = source.decoder.model_dump()
        network = vits_network(**sizes, **decoder, resblock_kernel_sizes=(3, 5, 7))
        with_weights(network, source.weights)
        if layout == "piper":
            description, rows = json.loads(config_path(model).read_bytes()), [1, *rows, 2]
            path = write_piper_checkpoint(tmp_path, network, description, decoder=decoder)
        else:
            data = {"text_cleaners": ["english_cleaners2"], "sampling_rate": 22050}
            path = write_vits_voice(tmp_path, network, None, data, decoder, symbols=symbols)
        audio = vits_audio(network, rows)
    print(f"{layout}: {(found := difference(copy_of(path), text, audio)):.1e}")
    assert found < 1e-3
