# For `wandb sweep` in a checkout, and for `muntin sweep` anywhere. Trials are short; train the winner at full length.
program: cli.py
project: muntin
method: bayes
metric:
  name: val/miou
  goal: maximize
parameters:
  model.init_args.lr:
    distribution: log_uniform_values
    min: 0.0003
    max: 0.005
  model.init_args.dice:
    values: [0.0, 0.5, 1.0]
  model.init_args.balance:
    values: [0.0, 0.3]
  model.init_args.l2:
    values: [0.0, 0.00001]
  data.init_args.zoom:
    values: [0.05, 0.15, 0.3]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - fit
  - --config
  - unet.yaml
  - --config
  - wandb.yaml
  - --trainer.max_steps=300
  - ${args}
