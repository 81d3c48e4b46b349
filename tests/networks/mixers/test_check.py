"""`check_mixer` must find each kind of fault."""

import pytest
import torch
from torch import nn

from marl import Config, EnvSpec, UserError, check_mixer
from marl.common.spec import ActionSpec
from marl.networks.mixers.central import Central


def mixer_with(forward, **attributes):
    class Mine(nn.Module):
        def __init__(self, config: Config, spec):
            super().__init__()
            self.layer = nn.Linear(spec.state_dim, spec.n_agents)
            for name, make in attributes.items():
                setattr(self, name, make(spec))

        def weights(self, context):
            return self.layer(context.state).abs()

    Mine.forward = forward
    return Mine


def sound(self, q, context):
    return (self.weights(context) * q).sum(dim=-1)


FAULTS = {
    r"but returned shape \(2, 7, 1\)": mixer_with(lambda m, q, c: sound(m, q, c)[..., None]),
    r"must map q \(7, 1, 3\)|must map q \(1, ": mixer_with(
        lambda m, q, c: sound(m, q, c).squeeze()
    ),
    "returned tuple": mixer_with(lambda m, q, c: (sound(m, q, c), 0)),
    "NaN": mixer_with(lambda m, q, c: sound(m, q, c).log()),
    "in place": mixer_with(lambda m, q, c: sound(m, q.mul_(2), c)),
    "two values": mixer_with(lambda m, q, c: nn.functional.dropout(sound(m, q, c))),
    "every agent's utility": mixer_with(lambda m, q, c: sound(m, q[..., :1], c)),
    "finite gradient, so": mixer_with(lambda m, q, c: sound(m, q, c).detach()),
    "parameter spare.weight": mixer_with(sound, spare=lambda spec: nn.Linear(1, 1)),
    "plain list or dict": mixer_with(
        lambda m, q, c: sound(m, q, c) + m.heads[0](c.state)[..., 0],
        heads=lambda spec: [nn.Linear(spec.state_dim, 1)],
    ),
    "state_dict": mixer_with(
        lambda m, q, c: sound(m, q, c) + m.offset, offset=lambda spec: torch.randn(())
    ),
    "other steps": mixer_with(lambda m, q, c: sound(m, q - q.mean(dim=1, keepdim=True), c)),
    "from penalty": mixer_with(sound, penalty=lambda spec: lambda context: context.state),
    "individual-global-max": mixer_with(lambda m, q, c: (m.layer(c.state) * q).sum(dim=-1)),
    "own best actions": mixer_with(  # right at first, until training makes the gain negative
        lambda m, q, c: sound(m, q * m.gain, c),
        gain=lambda spec: nn.Parameter(torch.ones(spec.n_agents)),
    ),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_described(message):
    with pytest.raises(UserError, match=message):
        check_mixer(FAULTS[message])


def test_a_sound_mixer_passes_on_a_large_task_and_leaves_the_random_stream_alone():
    before = torch.get_rng_state()
    check_mixer(mixer_with(sound), spec=EnvSpec(27, 11, actions=ActionSpec((36,))))
    assert torch.equal(torch.get_rng_state(), before)


def test_an_unrestricted_mixer_passes_only_without_individual_global_max():
    check_mixer(Central, {"hidden": 16}, igm=False)
    with pytest.raises(UserError, match="individual-global-max"):
        check_mixer(Central, {"hidden": 16})


@pytest.mark.parametrize(
    ("mixer", "settings", "message"),
    [
        (sound, {}, "extends torch.nn.Module"),
        (nn.ReLU(), {}, "must be a class"),
        (nn.Linear, {}, "config: MyConfig"),
        (nn.Flatten, {}, "config: MyConfig"),
        (Central, {"hiden": 3}, "Did you mean 'mixer.hidden'"),
    ],
)
def test_what_is_not_a_mixer_is_explained(mixer, settings, message):
    with pytest.raises(UserError, match=message):
        check_mixer(mixer, settings)
