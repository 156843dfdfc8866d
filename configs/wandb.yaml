# Logs metrics, pictures and the config to Weights & Biases. With WANDB_MODE=offline it needs no account.
trainer:
  logger:
    class_path: lightning.pytorch.loggers.WandbLogger
    init_args:
      project: muntin
