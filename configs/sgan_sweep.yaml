# For `wandb sweep` in a checkout, and for `muntin sweep` anywhere. Trials are short; train the winner at full length.
program: cli.py
project: muntin
method: bayes
metric:
  name: val/loss
  goal: minimize
parameters:
  model.init_args.lr:
    distribution: log_uniform_values
    min: 0.0003
    max: 0.005
  model.init_args.regression_weight:
    values: [0.03, 0.1, 0.3]
  model.init_args.adversarial_weight:
    values: [0.0, 0.05, 0.3]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - fit
  - --config
  - sgan.yaml
  - --config
  - wandb.yaml
  - --trainer.max_steps=400
  - ${args}
