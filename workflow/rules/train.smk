rule train:
    """Train the models that work/banks/ lacks, and list them in a manifest.

    Shards are not outputs, since Snakemake deletes those before a rerun and after a failure.
    """
    input:
        plan=rules.plan.output,
        teachers=context.list_manifests,
    output:
        "work/results/{key}/manifests/{job}.json",
    log:
        "work/results/{key}/logs/train-{job}.log",
    resources:
        mem_mb=lambda wildcards: costs.estimate_training_megabytes(
            context.get_plan(wildcards)
        ),
        runtime=context.get_training_minutes,
        gpu=lambda wildcards: int(context.get_plan(wildcards).study.device == "cuda"),
    params:
        command=context.get_command,
    shell:
        "{params.command} train {input.plan} {wildcards.job} {output} >{log} 2>&1"
