"""The second paper's baselines, which `surg finetune --head NAME` trains. docs/baselines.md."""
