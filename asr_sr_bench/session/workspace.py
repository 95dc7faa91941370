"""bench.py save_workspace=true: a ready W&B workspace for the metrics that train.py and bench.py log."""

from typing import Any

import yaml

from asr_sr_bench.callbacks.wandb_logger import configured_mode, logged_in
from asr_sr_bench.common.extras import require_extra
from asr_sr_bench.errors import UserError, require
from asr_sr_bench.options.schema import BenchOptions
from asr_sr_bench.session.session import say

NAME = "asr-sr-bench"

PANELS: dict[str, list[dict[str, Any]]] = {
    "Verdict": [
        {
            "type": "BarPlot",
            "title": "Each run's leading defense",
            "metrics": ["verdict/worst_case_accuracy", "verdict/clean_accuracy"],
            "range_x": [0, 1],
        },
        {
            "type": "ScatterPlot",
            "title": "Worst case against clean accuracy",
            "x": "verdict/clean_accuracy",
            "y": "verdict/worst_case_accuracy",
            "range_x": [0, 1],
            "range_y": [0, 1],
        },
        {"type": "BarPlot", "title": "Recognisers' WER", "metrics": ["verdict/worst_case_wer", "verdict/clean_wer"]},
        {
            "type": "BarPlot",
            "title": "Verifiers' worst-case errors",
            "metrics": ["verdict/worst_case_far", "verdict/worst_case_frr"],
            "range_x": [0, 1],
        },
        {"type": "BarPlot", "title": "Cells that a self-check flagged", "metrics": ["report/flagged_cells"]},
        {"type": "WeavePanelSummaryTable", "table_name": "verdict/ranking"},
        {"type": "WeavePanelSummaryTable", "table_name": "report/paired_tests"},
    ],
    "Attack against defense": [
        {"type": "MediaBrowser", "title": "Heat maps", "media_keys": ["report/heat_maps"]},
        {"type": "MediaBrowser", "title": "Curves", "media_keys": ["report/curves"]},
        {"type": "MediaBrowser", "title": "Distance from the identity", "media_keys": ["report/distances"]},
        {"type": "MediaBrowser", "title": "Generators and ASDF", "media_keys": ["report/findings"]},
        {"type": "WeavePanelSummaryTable", "table_name": "results"},
    ],
    "Audibility": [
        {"type": "MediaBrowser", "title": "Success against SNR and PESQ", "media_keys": ["report/audibility"]},
        {"type": "MediaBrowser", "title": "Clean and adversarial audio", "media_keys": ["report/examples"]},
    ],
    "Cells as they finish": [
        {
            "type": "LinePlot",
            "title": "Accuracy",
            "y": ["cell/clean_accuracy", "cell/adversarial_accuracy"],
            "range_y": [0, 1],
        },
        {"type": "LinePlot", "title": "Success rate", "y": ["cell/success_rate"], "range_y": [0, 1]},
        {"type": "LinePlot", "title": "SNR (dB)", "y": ["cell/snr_db"]},
    ],
    "Training": [
        {"type": "LinePlot", "title": "Loss", "x": "epoch", "y": ["train/loss"]},
        {
            "type": "LinePlot",
            "title": "Accuracy",
            "x": "epoch",
            "y": ["train/accuracy", "validation/clean_accuracy", "validation/adversarial_accuracy"],
            "range_y": [0, 1],
        },
    ],
    "Options that differ": [{"type": "RunComparer", "diff_only": True}],
}
"""By section: each panel's class in wandb-workspaces, and its arguments."""


def build_workspace(entity: str, project: str) -> Any:
    """A `wandb_workspaces.workspaces.Workspace`, not yet saved. Building it needs no connection."""
    from wandb_workspaces import workspaces
    from wandb_workspaces.reports import v2

    def panel(type: str, **arguments: Any) -> Any:
        return getattr(v2, type)(**arguments)

    sections = [
        workspaces.Section(name=name, panels=[panel(**entry) for entry in entries], is_open=True)
        for name, entries in PANELS.items()
    ]
    return workspaces.Workspace(entity=entity, project=project, name=NAME, sections=sections)


def save_workspace(options: BenchOptions) -> None:
    """Add it to the project as a new saved view. It never prompts."""
    wanted = options.wandb
    if options.dry_run:
        spec = {"name": NAME, "entity": wanted.entity, "project": wanted.project, "sections": PANELS}
        say(yaml.safe_dump(spec, sort_keys=False, default_flow_style=None, width=120))
        return
    require_extra("workspace")
    require(
        wanted.entity, "save_workspace needs wandb.entity=NAME, your W&B user or team. dry_run=true only prints it."
    )
    require(
        logged_in(),
        "You are not logged in to W&B, so the workspace was not saved. Run `wandb login`, or set WANDB_API_KEY. "
        "dry_run=true prints it without an account.",
    )
    mode = configured_mode() if wanted.mode == "auto" else wanted.mode
    require(mode == "online", f"W&B's mode is {mode}, but saving a workspace needs its service. Set wandb.mode=online.")
    workspace = build_workspace(str(wanted.entity), wanted.project)
    try:
        address = workspace.save().url
    except Exception as error:
        raise UserError(
            f"W&B did not save the workspace in {wanted.entity}/{wanted.project}: {error}. Check that the project "
            "exists, which takes one online run, and that you may write to it."
        ) from None
    say(f"The workspace is at {address}")
