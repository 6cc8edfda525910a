import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from programs import Server, wait_until

import recon

LONG_JOB = {"noise": 0.1, "solver": {"diffpir": {}, "steps": 1000}, "seed": 1}


def denoise_async(address, *arguments, **options):
    async def run_job():
        async with recon.AsyncClient(address) as client:
            return await client.denoise(*arguments, **options)

    return asyncio.run(run_job())


def denoise(address, *arguments, **options):
    with recon.Client(address) as client:
        return client.denoise(*arguments, **options)


@pytest.mark.parametrize("run_job", [denoise, denoise_async])
def test_job_resumes_with_the_same_bytes_after_its_server_is_killed(
    server, photo_path, tmp_path, monkeypatch, run_job
):
    monkeypatch.setattr("recon._calls._CHECKPOINT_SECONDS", 0)
    job = {"noise": 0.1, "solver": {"diffpir": {}, "steps": 300}}
    with ExitStack() as stack:
        servers = [stack.enter_context(Server(tmp_path / "log"))]

        update_indices = itertools.count()

        def replace_server(update):
            if next(update_indices) == 10:
                servers[0].kill()
                servers.append(
                    stack.enter_context(Server(tmp_path / "log", address=servers[0].address))
                )

        image, result = run_job(servers[0].address, photo_path, on_progress=replace_server, **job)
        assert servers[1].read_metric("recon_resumes_total") == 1
    assert image == denoise(server.address, photo_path, seed=result.seed, **job).image


def test_first_message_has_the_job_id_and_headers_reach_the_log(server, pixels):
    updates = []
    headers = {"X-Request-Id": '"},{"event":"forged\\n' + "x" * 500, "traceparent": "00-1-2-01"}
    _, result = denoise(server.address, pixels, on_progress=updates.append, headers=headers)
    assert updates[0].job_id == result.job_id != ""
    wait_until(lambda: len(server.find_log_entries(result.job_id)) == 2)
    for entry in server.find_log_entries(result.job_id):
        assert entry["request_id"] == headers["X-Request-Id"][:200]
        assert (entry["traceparent"], entry["task"]) == ("00-1-2-01", "denoise")


@pytest.mark.parametrize("run_job", [denoise, denoise_async])
def test_exception_in_callback_cancels_the_job(server, pixels, run_job):
    def interrupt(update):
        raise LookupError

    count = server.count_cancellations()
    with pytest.raises(LookupError):
        run_job(server.address, pixels, on_progress=interrupt, **LONG_JOB)
    wait_until(lambda: server.count_cancellations() == count + 1)


def test_cancelling_the_task_cancels_the_job(server, pixels):
    async def cancel_job():
        async with recon.AsyncClient(server.address) as client:
            started = asyncio.Event()
            job = client.denoise(pixels, on_progress=lambda _: started.set(), **LONG_JOB)
            task = asyncio.create_task(job)
            await started.wait()
            task.cancel()
            await asyncio.to_thread(wait_until, lambda: server.count_cancellations() == count + 1)

    count = server.count_cancellations()
    asyncio.run(cancel_job())


def test_errors_have_the_class_of_their_reason(server, pixels):
    with pytest.raises(recon.InvalidArgumentError, match="is not an image") as caught:
        denoise(server.address, b"text")
    assert caught.value.reason == "INVALID_ARGUMENT"
    wait_until(lambda: server.find_log_entries(caught.value.job_id))
    with pytest.raises(recon.DeadlineExceededError):
        recon.Client(server.address, timeout=0.2).denoise(pixels, **LONG_JOB)
    with pytest.raises(recon.UnavailableError, match="no server is serving"):
        denoise("127.0.0.1:0", pixels)


def test_invalid_checkpoint_is_discarded(server, photo_path):
    request = recon.api.ReconstructRequest(
        image={"file": photo_path.read_bytes()}, degradation={"noise_only": {}}, checkpoint=b"x"
    )
    assert recon.Client(server.address).reconstruct(request).result.shape.width == 80
    assert request.checkpoint == b"x"


def test_full_queue_is_retried(pixels, tmp_path):
    with Server(tmp_path / "log", "--max-queue=0") as server, ThreadPoolExecutor() as pool:
        waiting_jobs = []

        def submit_second_job(update):
            with pytest.raises(recon.CapacityError) as caught:
                recon.Client(server.address, retry_for=0).denoise(pixels)
            assert caught.value.reason == "QUEUE_FULL"
            assert caught.value.retry_after_seconds > 0
            waiting_jobs.append(pool.submit(denoise, server.address, pixels))
            wait_until(lambda: server.read_metric("recon_refusals_total") >= 2)
            raise LookupError

        with pytest.raises(LookupError):
            denoise(server.address, pixels, on_progress=submit_second_job, **LONG_JOB)
        assert waiting_jobs[0].result().image.shape == pixels.shape


def test_token_is_read_from_any_utf8_file_and_never_sent_unencrypted(tmp_path):
    (tmp_path / "tokens").write_text("secret\n")
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbf\r\nsecret \r\nother\r\n")
    with Server(tmp_path / "log", f"--token-file={tmp_path}/tokens") as server:
        client = recon.Client(server.address, token_file=tmp_path / "token")
        assert client.get_server_info().model.name == "photo"
        (tmp_path / "token").write_text("secret", "utf-16")
        with pytest.raises(recon.InvalidArgumentError, match="UTF-8"):
            client.get_server_info()
        with pytest.raises(recon.UnauthenticatedError):
            recon.Client(server.address, token="other").get_server_info()
    with pytest.raises(recon.InvalidArgumentError, match="unencrypted"):
        recon.Client("recon.invalid:1", token="secret")
