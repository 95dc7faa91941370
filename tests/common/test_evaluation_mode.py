import pytest
import torch

from asr_sr_bench.common.evaluation_mode import judging, restoring_precision


def tf32():
    return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("precision", ["highest", "high", "medium"])
def test_verdicts_are_in_true_float32_whatever_a_library_has_set(precision):
    with restoring_precision():
        torch.set_float32_matmul_precision(precision)
        torch.backends.cudnn.allow_tf32 = True
        before = tf32()
        with judging(torch.nn.Identity(), "cpu"):
            assert tf32() == (False, False) and torch.get_float32_matmul_precision() == "highest"
        assert tf32() == before and torch.get_float32_matmul_precision() == precision


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_an_lstm_for_cudnn_is_in_training_mode_with_the_outputs_of_evaluation(device):
    """Without a GPU this checks the mode that cuDNN asks for, and not cuDNN itself."""
    lstm = torch.nn.LSTM(3, 4, num_layers=2, dropout=0.5).to(device).eval()
    frames = torch.randn(9, 2, 3, device=device, requires_grad=True)
    expected = lstm(frames)[0]
    with judging(lstm, "cuda"), torch.enable_grad():
        output = lstm(frames)[0]
        assert lstm.training and torch.autograd.grad(output.sum(), frames)[0].any()
    torch.testing.assert_close(output, expected, atol=1e-3, rtol=0)
    assert (lstm.training, lstm.dropout) == (False, 0.5)
