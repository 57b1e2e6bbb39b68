import pytest

import freerun as fr


@pytest.mark.parametrize("export", ["to_scipy", "to_state_space"])
def test_delay_of_too_many_samples_is_refused_by_an_export(export):
    model = fr.TransferFunction(1, [1, 1], delay=1e9).to_discrete(1e-3)
    with pytest.raises(fr.FitError, match="1,000,000,000,000 samples of delay"):
        getattr(model, export)()
