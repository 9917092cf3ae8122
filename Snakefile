# Which discrepancies between the paper and its code change its conclusions?
#
#   snakemake --cores all                         the study `default`, into results/default/
#   snakemake --cores all --config study=quick    another study, by name or as a file
#
# prepare_data -> plan -> train -> evaluate -> render -> publish
#
# Only `publish` and the targets below write outside work/, so a failed run leaves results/ as it
# was. The targets have no output, so they always run and print the findings.

from snakemake.utils import min_version

from mia.workflow.context import WorkflowContext

min_version("9.27")

context = WorkflowContext(workflow, config)


include: "workflow/rules/common.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/report.smk"


rule all:
    """The study's results and its report."""
    default_target: True
    input:
        receipt=context.make_input_function("published.txt"),
        request=context.make_input_function("request.json"),
    log:
        "work/results/logs/all.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} all {input.request} 2>{log}"


rule score:
    """The study's results alone. `mia report DIR` renders them, on any machine."""
    input:
        results=context.make_input_function("scored"),
        plan=context.make_input_function("plan.json"),
        request=context.make_input_function("request.json"),
    log:
        "work/results/logs/score.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} score {input.request} {input.plan} 2>{log}"


rule everything:
    """Every study whose results are kept in the repository, and the page that compares them."""
    input:
        receipts=context.list_receipts_of_committed_studies,
        requests=context.make_input_function("request.json"),
    log:
        "work/results/logs/everything.log",
    localrule: True
    params:
        command=context.get_command,
    shell:
        "{params.command} everything {input.requests} 2>{log}"
