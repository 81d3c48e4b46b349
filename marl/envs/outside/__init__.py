"""Adapters for environments from other packages and from users.

docs/own-environment.md has the options. These are the finer rules by which up to 20 trial episodes
settle what the options leave open.

Lists, as in MADDPG and MAPPO. They are told from Gymnasium's by a `reset` that returns no info. Six
values from `step` also give the state and the masks. Actions are indices, or one-hots if `step`
fails on those or takes their `argmax`.

SMAC's style. `step` gets an array, or a tensor or a list if it fails on that. An ending is a
time-out if `info["episode_limit"]` or a `timeouts` counter says so, or if `battle_won` is false at
the limit.

Wins. `win_key=auto` takes a fraction for a figure, and not for a win. An agent that has left keeps
its last flag, except under `battle_won`, `won` and `win`, which judge the whole contest. Any other
flag that is reported only when true is needed from every agent; if trial episodes had it from just
some, the user is asked for `win_rule`.

Opponents. `team` is required if agents are named as opponents, if their rewards cancel out, if they
share a fixed amount differently from time to time, or if flags or final rewards show one winning
side in each episode. Agents that each collect rewards of their own are a team.

Pictures. A `uint8` Box from 0 to 255 with 1, 3 or 4 channels and sides of at least 32 is stored as
bytes, and gets a convolutional encoder. Under `images=auto`, a byte image whose first frame holds
only codes below 32 is not one. `images=grids` adds any byte grid with sides of at least 5 (16
unless its bound is 255), and float ones from 0 to 1 or 255 with sides of at least 32, rounded to
bytes. Agents' pictures that stand in for a state get the side `state_size`, or 8.
`state_size=small` is 16 for a state that is a picture, and 8 for those.

Masks. Failing the observation and the info, they come from a method or attribute `action_masks`,
`action_mask` or `get_avail_actions`. They are flat, or nested as Gymnasium's `sample` takes them;
for MultiBinary, that is 0 or 1 to fix a switch and 2 to leave it free. A method that gives them may
take the agent.

Time limits. One that is not declared is sought in trial episodes of up to 2,000 steps, and
outlasting it later is an error. If they always report the limit as a termination, and the
observations do not show the time, it counts as a time-out. So do lbforaging's and rware's.

Figures. Nested infos are followed to a depth of three: `{"grid": {"load": 3}}` gives `grid_load`.
A value for each agent is averaged at each step, over those that report it, so one that all repeat
is not multiplied. An episode without a figure adds 0 to a sum, and is left out of the other means.
`return`, `length`, `win_rate`, `episodes` and `steps` become `info_return` and so on.

Independence. Episodes of up to 61 steps are played on new and used copies, alone and in pairs.

Observations. Box and MultiBinary are flattened, Discrete and MultiDiscrete become one-hots, and
Dict and Tuple join their parts in order. Shorter ones are padded with zeros. A picture beside other
parts of a Dict is flattened.

Actions. Discrete, MultiDiscrete, MultiBinary and integer Boxes are choices, and a bounded float Box
is reached from [-1, 1]. Tuples and Dicts combine them, and agents may differ. Choices with numbers
are parameterised actions.

Agents that leave or join. Each keeps its slot. Its last reward counts; while away it sees zeros and
has one action.

Environments whose episodes are not independent:

- One that leaves something of its steps behind gets a new copy for each episode (`rebuild=true`).
- One that goes through a sequence is refused until `rebuild` is set. With false, all copies go
  through it, and runs do not resume exactly.
- One that drives a simulator per process, as SUMO does, gets a worker for each copy: 4, or
  `workers`, which then changes exploration's draws. With 0, one episode is played at a time.
"""
