rule evaluate:
    """Run every attack under every combination of toggles, and test the paper's claims."""
    input:
        plan=rules.plan.output,
        manifests=context.list_manifests,
    output:
        directory("work/results/{key}/scored"),
    log:
        "work/results/{key}/logs/evaluate.log",
    threads: context.get_scoring_threads
    resources:
        mem_mb=lambda wildcards: costs.estimate_scoring_megabytes(
            context.get_plan(wildcards)
        ),
        runtime=context.get_scoring_minutes,
    params:
        command=context.get_command,
    shell:
        "{params.command} evaluate {input.plan} {threads} {output} >{log} 2>&1"


rule render:
    """Write the report as HTML, Markdown, PDF and LaTeX."""
    input:
        rules.evaluate.output,
    output:
        report(
            directory("work/results/{key}/report-" f"{context.report_hash}"),
            patterns=["report.{extension,html|pdf}"],
            category="Report",
        ),
    log:
        "work/results/{key}/logs/render.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} render {input} {output} >{log} 2>&1"


rule publish:
    """Copy the files that differ to the result directory. Fails if the results are invalid."""
    input:
        request="work/results/{key}/request.json",
        plan=rules.plan.output,
        results=rules.evaluate.output,
        report=rules.render.output,
    output:
        "work/results/{key}/published.txt",
    log:
        "work/results/{key}/logs/publish.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} publish {input.request} {input.plan} {output} 2>{log}"


rule result_file:
    """Make a published file a target or an input of other rules.

    As outputs of `publish`, the files would be deleted before it runs and if it fails. Snakemake
    deletes no output of a rule without a command.
    """
    input:
        context.get_receipt,
    output:
        "{result_file}",
    wildcard_constraints:
        result_file=context.result_file_pattern,
    localrule: True
