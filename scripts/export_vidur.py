from inferlab.formats.vidur import export_attention
from inferlab.records.files import replacing
from inferlab.records.job import job_of

with job_of(globals()) as job, replacing(job.output.csv) as scratch:
    export_attention(job.read("attention"), job.read("shape").iloc[0], scratch)
