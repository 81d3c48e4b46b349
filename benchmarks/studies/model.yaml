# Real steps to a fixed return. A run stops once an evaluation and fresh episodes both reach it.
# A model adds four updates to each real one, so "as many updates" has five times the rate.
seeds: [1, 2, 3]
episodes: 100
columns:
  steps: [steps, cpu_seconds]
  error: [model_error_frame, model_error_reward, model_share]
cases:
  - &pendulum
    table: steps
    env: gym:Pendulum-v1
    alg: masac
    task: Pendulum, to −200
    method: MASAC
    settings: &swinging
      steps: 16000
      n_envs: 1
      warmup_steps: 400
      eval_every: 200
      eval_episodes: 5
      stop_at_return: -200
      confirm_episodes: 30
  - {<<: *pendulum, method: with `ensemble`, settings: {<<: *swinging, model: ensemble}}
  - {<<: *pendulum, method: with `gan`, settings: {<<: *swinging, model: gan}}
  - {<<: *pendulum, method: as many updates, settings: {<<: *swinging, updates_per_step: 0.5}}
  - &rendezvous
    table: steps
    env: game:rendezvous
    alg: vdn
    task: Rendezvous of two, to −3
    method: VDN
    target: {return: -3}
    settings: &meeting
      env.agents: 2
      env.horizon: 24
      steps: 30000
      n_envs: 8
      recurrent: false
      window: 2
      batch_size: 64
      layer_norm: true
      updates_per_episode: 0
      updates_per_step: 0.05
      epsilon_anneal: 4000
      eval_every: 250
      eval_episodes: 64
      stop_at_return: -3
  - {<<: *rendezvous, method: with `ensemble`, settings: {<<: *meeting, model: ensemble}}
  - {<<: *rendezvous, method: with `gan`, settings: {<<: *meeting, model: gan}}
  - {<<: *rendezvous, method: as many updates, settings: {<<: *meeting, updates_per_step: 0.25}}
  - table: error
    seeds: [1]
    env: battle:3m
    alg: qmix
    method: QMIX with `ensemble`, 5,000 steps
    settings: {preset: sample_efficient, steps: 5000, eval_every: 1000, model: ensemble}
    means: [model_error_frame, model_error_reward, model_share]
