# For `wandb sweep` in a checkout, and for `muntin sweep` anywhere. It needs your pictures: add --data.root=DIR to the
# command below, or give it to `muntin sweep` after `--`.
program: cli.py
project: muntin
method: grid
metric:
  name: val/loss
  goal: minimize
parameters:
  model.init_args.backbone:
    values: [vit_small_patch14_dinov2.lvd142m, vit_base_patch14_dinov2.lvd142m]
  model.init_args.side:
    values: [168, 224]
  model.init_args.depths:
    values: [1, 4]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - fit
  - --config
  - soft_story.yaml
  - --config
  - wandb.yaml
  - ${args}
