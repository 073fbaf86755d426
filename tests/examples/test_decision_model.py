"""The decision model: against the libraries that it was trained with, and through its two Core ML packages."""

import dataclasses
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.harness import REPOSITORY, optional_module

torch, transformers, tokenizers, _, _ = map(
    optional_module, ("torch", "transformers", "tokenizers", "coremltools", "onnxscript")
)
EXAMPLE = REPOSITORY / "examples" / "decision-model"
sys.path.append(str(EXAMPLE))

import check_parity  # noqa: E402
import convert_model  # noqa: E402
from checkpoint import random_model, trained_model  # noqa: E402
from fixed_shape import Encoder, Heads  # noqa: E402
from nanojev import DecisionModel, Sizes  # noqa: E402
from options import exit_with, job_from, parser_for  # noqa: E402
from prepare import InputError, Tokenizer, heads_inputs, questions_of  # noqa: E402
from safetensors.torch import save_file  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

# The default of 0.02 is for the trained model, whose errors are ten times those of the small one.
TIGHT = ["--max-probability-error", "0.003"]
SPELLED = Tokenizer(lambda text: list(text.encode()), eos_id=ord("$"), pad_id=0)


def request_of(**question):
    return {"states": [{"id": "s", "state": "Rain.", "questions": {"q": {"instructions": "Go?", **question}}}]}


def qwen3(sizes):
    settings = dataclasses.asdict(sizes)
    rope = {"rope_type": "default", "rope_theta": settings.pop("rope_theta")}
    return transformers.Qwen3Model(transformers.Qwen3Config(**settings, rope_parameters=rope)).eval()


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decision")
    assert convert_model.main(["--build-dir", str(folder), "--onnx"]) == 0
    return folder


@pytest.fixture
def job(build, tmp_path):
    """Its packages are copies, which a test may replace."""
    shutil.copytree(build, tmp_path, dirs_exist_ok=True)
    return job_from(parser_for(None).parse_args(["--build-dir", str(tmp_path)]))


@pytest.fixture
def parity(tmp_path, capsys):
    def run(*options):
        with pytest.raises(SystemExit) as stop:
            exit_with(lambda: check_parity.main(["--build-dir", str(tmp_path), *map(str, options)]))
        return stop.value.code, "".join(capsys.readouterr())

    return run


def replace_heads(job, heads):
    example = heads_inputs(job.cases[0][0], np.ones((1, 4, 64), np.float32))
    convert_model.write_package(heads, example, ["logits", "probabilities"], job.heads_package)


def test_the_real_sizes_give_the_published_counts():
    with torch.device("meta"):
        weights = DecisionModel(Sizes(1024, 3072, 28, 16, 8, 128, 151_936)).state_dict().values()
    assert (len(weights), sum(weight.numel() for weight in weights)) == (322, 596_250_498)


def test_a_checkpoint_of_transformers_qwen3_loads_and_gives_its_values(tmp_path):
    model, _ = random_model(1)
    backbone = qwen3(model.backbone.sizes)
    backbone.load_state_dict(model.backbone.state_dict())
    backbone.config.save_pretrained(tmp_path / "backbone_config")
    save_file(model.state_dict(), tmp_path / "best.safetensors")
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "Rain": 1, "<end>": 2}, "?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.TokenizersBackend(tokenizer_object=words, eos_token="<end>").save_pretrained(tmp_path / "tokenizer")

    loaded, tokenizer = trained_model(tmp_path)
    assert (tokenizer.encode("Rain or Rain"), tokenizer.eos_id, tokenizer.pad_id) == ([1, 0, 1], 2, 2)
    ids = torch.randint(512, (3, 37), generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(loaded.backbone(ids), backbone(ids).last_hidden_state)


@pytest.mark.parametrize(
    ("question", "answers", "endings"),
    [
        (
            {"type": "choice", "criteria": {"stay": "Dry.", "run": "Wet."}},
            ["stay", "run"],
            ["Candidate:\nstay: Dry.", "Candidate:\nrun: Wet."],
        ),
        ({"type": "score", "criteria": ["No", "Yes"]}, ["0", "1"], ["Candidate:\nNo", "Candidate:\nYes"]),
        ({"type": "boolean"}, ["false", "true"], ["Candidate:\nThe proposition is true."]),
        (
            {"type": "boolean", "criteria": {"true": "Dry.", "false": "Wet."}},
            ["false", "true"],
            ["False criterion: Wet.\nTrue criterion: Dry.\nCandidate:\nThe proposition is true."],
        ),
    ],
)
def test_the_text_of_each_path(question, answers, endings):
    (prepared,) = questions_of(request_of(**question), SPELLED)
    start = f"State:\nRain.\nQuestion type: {question['type']}\nQuestion:\nGo?\n"
    assert [bytes(path).decode() for path in prepared.paths] == [f"{start}{end}\nDecision:$" for end in endings]
    assert prepared.answers == answers


def test_the_order_of_a_choice_does_not_matter():
    model, tokenizer = random_model(0)
    options = [("stay", "Keep dry."), ("run", "Get wet."), ("wait", "See.")]
    forward, backward = (
        model(*questions_of(request_of(type="choice", criteria=dict(order)), tokenizer))
        for order in (options, options[::-1])
    )
    torch.testing.assert_close(forward, backward.flip(0))
    assert forward.std() > 0.01


def test_all_three_request_types_agree(build):
    command = [sys.executable, EXAMPLE / "check_parity.py", "--build-dir", build, *TIGHT]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert re.findall(r"^(\w+): argmax_agrees=True", output, re.MULTILINE) == ["choice", "boolean", "score"]
    assert "3/3 request types agree" in output


@pytest.mark.parametrize(("part", "package"), [("encoder", "encoder_fp16_L128_K4"), ("heads", "heads_fp16_K4")])
def test_each_package_checks_as_rounding(build, ulpscope, part, package):
    files = [build / f"nanojev_{name}" for name in (f"{part}.onnx", f"{package}.mlpackage", f"{part}.npz")]
    report = ulpscope.json("check", *files[:2], "--inputs", files[2])
    assert report["verdict"] == "rounding"
    assert "softmax" in [stage["name"] for stage in report["stages"]], "the inside of attention is not paired"


def test_a_swapped_use_set_head_fails(job, parity):
    class Swapped(Heads):
        def forward(self, embeddings, candidate_mask, use_set_head, is_boolean):
            return super().forward(embeddings, candidate_mask, 1 - use_set_head, is_boolean)

    replace_heads(job, Swapped(job.model, 4))
    status, output = parity()
    assert status == 1
    assert re.search("maze/move differs: .*a probability is off", output)


def test_a_wrong_candidate_mask_fails(job, parity):
    class Unmasked(Heads):
        def forward(self, embeddings, candidate_mask, use_set_head, is_boolean):
            return super().forward(embeddings, candidate_mask.clamp(min=1), use_set_head, is_boolean)

    replace_heads(job, Unmasked(job.model, 4))
    status, output = parity()
    assert status == 1
    assert "kitchen/urgency differs" in output


def test_a_wrong_attention_mask_fails_and_check_locates_it(job, parity, ulpscope):
    encoder = Encoder(job.model, 128, 4)
    encoder.causal_mask = encoder.causal_mask.triu(2)
    convert_model.write_package(encoder, job.cases[0][1], ["embeddings"], job.encoder_package)
    status, output = parity()
    assert status == 1
    assert "the embeddings are off" in output
    files = ["nanojev_encoder.onnx", job.encoder_package, "--inputs", "nanojev_encoder.npz"]
    report = ulpscope.json("check", *files, status=1)
    first = next(stage for stage in report["stages"] if stage["name"] == report["first_difference"])
    assert first["causes"], first


def test_an_output_of_nans_fails_even_where_the_first_answer_wins(job, parity, tmp_path):
    """That is the case in which comparing argmaxes and testing `error > limit` would both let it pass."""
    options = [("stay", "Keep dry."), ("run", "Get wet.")]
    _, tokenizer = random_model(0)
    requests = [request_of(type="choice", criteria=dict(order)) for order in (options, options[::-1])]
    (request,) = [one for one in requests if job.model(*questions_of(one, tokenizer)).argmax() == 0]
    (tmp_path / "request.json").write_text(json.dumps(request))

    class Spoiled(Heads):
        def forward(self, embeddings, candidate_mask, use_set_head, is_boolean):
            return super().forward(embeddings * (is_boolean - 2).sqrt(), candidate_mask, use_set_head, is_boolean)

    replace_heads(job, Spoiled(job.model, 4))
    status, output = parity("--requests", tmp_path / "request.json")
    assert status == 1
    assert "a NaN or an infinity in logits and probabilities" in output


def test_the_limit_decides(job, parity):
    status, output = parity("--max-probability-error", 1e-6)
    assert (status, output.count("argmax_agrees")) == (1, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--length", 16], "tokens; --length is 16"),
        (["--candidates", 3], "has 4 answers; --candidates is 3"),
        (["--length", 96], "Run convert_model.py first"),
        (["--checkpoint", "nowhere"], "nowhere is no NanoJev checkpoint"),
        (["--max-probability-error", "nan"], "not a finite number"),
    ],
)
def test_bad_options_give_status_2(job, parity, options, message):
    status, output = parity(*options)
    assert status == 2
    assert message in output


@pytest.mark.parametrize(
    ("question", "message"),
    [
        ({"type": "rank"}, "none of choice, boolean and score"),
        ({"type": "choice", "criteria": ["a", "b"]}, '"criteria" must be an object'),
        ({"type": "score", "criteria": ["only"]}, "at least two answers"),
        ({"type": "boolean", "criteria": {"yes": "Dry."}}, 'only have the keys "false" and "true"'),
    ],
)
def test_a_bad_question_is_named(question, message):
    with pytest.raises(InputError, match=f"question s/q: .*{message}"):
        questions_of(request_of(**question), SPELLED)
