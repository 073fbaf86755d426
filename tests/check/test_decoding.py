"""Ports that decode token by token, several cases, and the figures on logits."""

import copy
import re

import numpy as np
import pytest
from support.harness import optional_module

us = optional_module("ulpscope")
torch = optional_module("torch")
transformers = optional_module("transformers")
nn = torch.nn

SIZES = {"hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 2, "num_attention_heads": 4}
torch.manual_seed(0)
MODEL = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=211, initializer_range=0.1, **SIZES)).eval()
MODEL.bfloat16().float().model.rotary_emb = type(MODEL.model.rotary_emb)(MODEL.config)
IDS = torch.randint(0, 211, (1, 17))
INPUTS = {"input_ids": IDS, "use_cache": False}


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def decoded(ends, dtype=torch.float32, after_pass=lambda cache, end: None, **options):
    port, cache = copy.deepcopy(MODEL), transformers.DynamicCache()
    for parameter in port.parameters():
        parameter.data = parameter.data.to(dtype)
    with us.torch.record(port) as recording:
        for first, end in zip([0, *ends], ends, strict=False):
            port(IDS[:, first:end], past_key_values=cache, **options)
            after_pass(cache, end)
    return recording.stages


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("ends", "kept"), [(range(12, 18), 0), (range(12, 18), 1), (range(1, 18), 0), ([8, 16, 17], 0)]
)
def test_passes_are_joined_along_the_token_axis(ends, kept, dtype):
    report = us.check(MODEL, decoded(list(ends), dtype, logits_to_keep=kept), INPUTS, precision=dtype)
    assert report.verdict == "rounding", report
    assert report.stages[-1].shape == (1, 6 if kept else 17, 211)


def test_the_last_logits_of_earlier_chunks_are_unpaired_and_not_wrong():
    port = decoded([6, 15, 16, 17], logits_to_keep=1)
    assert us.check(MODEL, port, INPUTS, precision="f32").verdict == "undecided"
    report = us.check(MODEL, port, INPUTS, precision="f32", allow_missing=True)
    assert (report.verdict, report.stages[-1].shape) == ("rounding", (1, 3, 211))


def test_the_steps_of_a_batch_need_no_token_axis():
    inputs = INPUTS | {"input_ids": torch.cat([IDS, IDS.flip(1)])}
    logits = MODEL(**inputs).logits
    for parts in logits[:, 14:].split(1, 1), logits.split([15, 1, 1], 1):
        port = dict(zip(["logits", "logits#2", "logits#3"], [part.flatten(0, 1) for part in parts], strict=True))
        assert us.check(MODEL, port, inputs, precision="f32").passed
        assert us.check(MODEL, port | {"logits#2": port["logits#3"]}, inputs, precision="f32").verdict == "differs"


def test_the_last_row_is_not_enough_where_the_input_is_no_text():
    model, x = nn.Conv1d(8, 8, 3, padding=1), torch.randn(1, 8, 40)
    assert us.check(model, model(x)[:, -1:], x, precision="f32").verdict == "differs"


def test_a_fault_is_located_by_layer_and_by_token():
    def spoil(cache, end):
        if end == 14:
            cache.layers[1].values[:, :, 3] = 0

    report = us.check(MODEL, decoded(list(range(12, 18)), after_pass=spoil), INPUTS, precision="f32")
    assert [(stage.name, stage["first_token"]) for stage in report.stages if stage.verdict == "differs"] == [
        ("model.layers.1.self_attn", 14)
    ]
    assert "first model.layers.1.self_attn, from token 14" in str(report)


def test_the_logits_of_the_last_token_are_enough_but_no_others_stand_for_them():
    logits = MODEL(**INPUTS).logits
    for port in logits[:, -1], logits[0, -1], logits[:, -1:]:
        report = us.check(MODEL, {"logits": port}, INPUTS, precision="f32")
        assert report.passed, report
        assert "only the last 1 of 17 tokens" in str(report)
    for port in logits[:, -2], logits[:, 1:]:
        assert us.check(MODEL, {"logits": port}, INPUTS, precision="f32").verdict == "differs"
    with pytest.raises(AssertionError):
        us.assert_matches({"logits": logits[:, -1]}, MODEL, INPUTS, "f32")


def test_a_cell_that_the_model_itself_calls_for_each_token_is_not_joined():
    class Recurrent(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell = nn.RNNCell(8, 16)

        def forward(self, x):
            state = None
            for step in x.unbind(1):
                state = self.cell(step, state)
            return state

    model, x = Recurrent(), torch.randn(1, 5, 8)
    with us.torch.record(model) as recording:
        model(x)
    del recording.stages["output"]
    assert len(us.check(model, recording.stages, x, precision="f32").stages) == 5


def test_a_name_that_misleads_yields_but_a_fault_stays_where_it_is():
    seen = []
    hidden = MODEL.model.layers[1].register_forward_hook(lambda _, __, result: seen.append(result))
    logits = MODEL(**INPUTS).logits
    hidden.remove()
    before_gain = nn.functional.rms_norm(seen[0], [64], eps=1e-6)
    model = copy.deepcopy(MODEL)
    model.model.norm.weight.uniform_(0.5, 1.5)
    port = {"norm": before_gain, "logits": model(**INPUTS).logits}
    report = us.check(model, port, INPUTS, precision="f32")
    assert report.passed, report
    assert us.check(model, port | {"logits": logits}, INPUTS, precision="f32").first_difference == "model.norm"


def test_logits_get_their_divergence_beside_that_of_a_correct_port():
    port = decoded([17], torch.bfloat16)["logits"].double()
    exact = copy.deepcopy(MODEL).double()(**INPUTS).logits
    divergence = (
        nn.functional.kl_div(port.log_softmax(-1), exact.log_softmax(-1), log_target=True, reduction="sum") / 17
    )
    stage = us.check(MODEL, {"logits": port}, INPUTS, precision="bf16").stages[0]
    assert stage["kl_divergence"] == pytest.approx(divergence.item(), rel=1e-3)
    assert stage["top_token_agreement"] == (port.argmax(-1) == exact.argmax(-1)).double().mean().item()
    assert 0.3 < stage["expected_kl_divergence"] / stage["kl_divergence"] < 3


def test_the_expected_divergence_is_that_of_a_port_with_angles_in_f32():
    inputs = INPUTS | {"position_ids": torch.arange(3000, 3017)[None]}
    port = copy.deepcopy(MODEL)
    for weight in port.parameters():
        weight.data = weight.data.bfloat16()
    stage = us.check(MODEL, {"logits": port(**inputs).logits}, inputs, precision="bf16").stages[0]
    assert 0.3 < stage["expected_kl_divergence"] / stage["kl_divergence"] < 3


EXPERTS = """(float[n,8] x) => (float[n,1,8] y) <int64[1] one = {1}> {
    scores = MatMul(x, router)  choice = ArgMax<axis=1, keepdims=0>(scores)  own = Gather(experts, choice)
    rows = Unsqueeze(x, one)  y = MatMul(rows, own) }"""


def test_several_cases_are_pooled_with_what_none_exercised(ulpscope, text_model):
    experts = np.random.default_rng(0).standard_normal((4, 8, 8), np.float32)
    path = text_model(EXPERTS, router=np.eye(8, 4, dtype=np.float32), experts=experts)
    cases = []
    for number, chosen in enumerate([[0, 1, 0], [1, 2]]):
        x = np.float32(np.eye(8)[chosen] * 3 + np.linspace(0, 1, 8))
        cases.append((x[:, None] @ experts[chosen], x))
        np.save(ulpscope.folder / f"y{number}.npy", cases[-1][0])
        np.save(ulpscope.folder / f"x{number}.npy", x)
    words = "check", path, "y0.npy", "y1.npy", "--inputs", "x0.npy", "--inputs", "x1.npy", "--precision", "f32"
    for report in ulpscope.json(*words), us.check_cases(path, cases, precision="f32").to_dict():
        assert [(stage["case"], stage["verdict"]) for stage in report["stages"]] == [(1, "rounding"), (2, "rounding")]
        assert [note for note in report["notes"] if "never reach 64 of" in note]
    faulty = us.check_cases(path, [cases[0], (cases[1][0] * 2, cases[1][1])], precision="f32")
    assert "first y (case 2)" in str(faulty)
    assert "2 ports and 1 --inputs" in ulpscope.error(*words[:6])
    assert "for one case" in ulpscope.error(*words, "--reproducer", "case")


def test_cases_of_a_module_are_written_as_one_report(tmp_path):
    inputs = [torch.zeros(3, 20), torch.randn(5, 20)]
    cases = [(x.sin(), x) for x in inputs]
    assert us.check(torch.sin, *cases[0], precision="f32").verdict == "undecided"
    assert us.check_cases(torch.sin, cases, precision="f32", junit=tmp_path / "report.xml").passed
    assert "output (case 2)" in (tmp_path / "report.xml").read_text()
    assert us.check_cases(torch.sin, [*cases, (inputs[1], inputs[1])], precision="f32").verdict == "differs"


def test_the_ports_weights_are_judged_once_for_all_cases(text_model):
    weight = np.random.default_rng(1).standard_normal((32, 32), np.float32)
    path = text_model("(float[n,32] x) => (float[n,32] y) { y = MatMul(x, w) }", w=weight)
    half = weight.astype(np.float16)
    cases = [(x @ half.astype(np.float32), x) for x in (weight[:5], weight[5:])]
    report = us.check_cases(path, cases, precision="f32", weights={"w": half})
    assert (report.verdict, [stage.name for stage in report.stages]) == ("rounding", ["w", "y", "y"])


def test_the_page_shows_cases_and_a_map_by_token(tmp_path):
    right = decoded([17])
    wrong = right | {"logits": right["logits"] + (torch.arange(17) >= 15)[:, None]}
    us.check_cases(MODEL, [(right, INPUTS), (wrong, INPUTS)], precision="f32", html=tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    cases = re.findall(r"<tr><td>(\d)</td><td>\d+</td><td><span class=\"(\w+)\">", page.partition("Error against")[0])
    assert cases == [("1", "rounding"), ("2", "differs")]
    chart = page.partition("Error by stage and token")[2].partition("</svg>")[0]
    assert "&#10005; logits (case 2)" in chart
    # The darkest shade has one run of cells: the last two tokens of the last stage.
    assert re.findall(r'<path class="z6" d="([^"]*)"', chart) == [f"M15 {chart.count('(case') - 1}h2"]
