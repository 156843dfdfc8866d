class WindowDataModule: pass
