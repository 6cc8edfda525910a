import asyncio
import io

import numpy as np
import PIL.Image
import pytest

import recon

BOX = (20, 20, 6, 4)


@pytest.fixture
def client(server):
    with recon.Client(server.address) as client:
        yield client


@pytest.mark.parametrize(
    ("task", "arguments", "flags"),
    [
        ("deblur", {"gaussian": 1.5, "noise": 0.01}, "--gaussian=1.5 --noise=0.01"),
        ("deblur", {"motion": (5, 30), "quality": "fast"}, "--motion=5,30 --quality=fast"),
        ("deblur", {"defocus": 2, "region": (8, 4, 30, 20)}, "--defocus=2 --region=8,4,30,20"),
        ("denoise", {"strength": 0.5, "noise": 0.1}, "--strength=0.5 --noise=0.1"),
        ("denoise", {"solver": {"diffpir": {}, "steps": 2}}, "--solver=diffpir --steps=2"),
        ("upscale", {"factor": 2, "area": True}, "--factor=2 --filter=area"),
        ("inpaint", {"boxes": [BOX], "dilate": 1}, "--box=20,20,6,4 --dilate=1"),
    ],
)
def test_output_equals_that_of_the_command(server, client, photo_path, task, arguments, flags):
    expected, actual = photo_path.with_name("expected.jpg"), photo_path.with_name("actual.jpg")
    server.run_cli(task, photo_path, "-o", expected, "--seed=1", *flags.split())
    image, _ = getattr(client, task)(photo_path, output=actual, seed=1, **arguments)
    assert image == actual.read_bytes() == expected.read_bytes()


def test_every_input_type_gives_the_same_pixels(client, pixels, photo_path):
    def deblur(image):
        return client.deblur(image, kernel=np.ones((1, 3)), noise=0.01, seed=1).image

    expected = np.asarray(PIL.Image.open(io.BytesIO(deblur(photo_path.read_bytes()))))
    assert not np.array_equal(expected, pixels)
    np.testing.assert_allclose(deblur(np.asfortranarray(pixels)), expected, atol=1)
    np.testing.assert_allclose(deblur(PIL.Image.fromarray(pixels)), expected, atol=1)


@pytest.mark.parametrize(
    ("dtype", "scale"), [("u1", 1), ("<u2", 257), (">u2", 16), ("i4", 100), ("f4", 1 / 256)]
)
@pytest.mark.parametrize("channels", [0, slice(1), slice(3)])
def test_array_keeps_its_type_shape_and_known_pixels(client, pixels, dtype, scale, channels):
    array = (pixels[..., channels] * float(scale)).astype(dtype)
    mask = np.zeros(pixels.shape[:2], bool)
    mask[20:22, 20:22] = True
    filled, result = client.inpaint(array, mask, solver={"steps": 1})
    assert result.missing_pixel_count == 4
    assert (filled.shape, filled.dtype.name) == (array.shape, array.dtype.name)
    np.testing.assert_array_equal(filled[~mask], array[~mask])


@pytest.mark.parametrize(("mode", "expected"), [("L", "L"), ("RGBA", "RGBA"), ("P", "RGB")])
def test_pil_image_keeps_its_mode_and_profile(client, pixels, mode, expected):
    image = PIL.Image.fromarray(pixels).convert(mode)
    image.info["icc_profile"] = b"profile"
    filled, _ = client.inpaint(image, boxes=[BOX], solver={"steps": 1})
    assert (filled.mode, filled.info["icc_profile"]) == (expected, b"profile")
    assert filled.getpixel((0, 0)) == image.convert(expected).getpixel((0, 0))


def test_mask_output_has_the_missing_pixels(client, pixels, tmp_path):
    client.inpaint(pixels, boxes=[BOX], mask_output=tmp_path / "mask.png")
    assert PIL.Image.open(tmp_path / "mask.png").getbbox() == (20, 20, 26, 24)


def test_invalid_arguments_fail_before_any_call(photo_path, pixels):
    client = recon.Client("127.0.0.1:0")
    for error_class, text, image, options in [
        (ValueError, "is also an input", photo_path, {"output": photo_path}),
        (ValueError, "extension of output", photo_path, {"output": "out.gif"}),
        (FileNotFoundError, "absent", photo_path, {"output": photo_path.parent / "absent/a.png"}),
        (ValueError, "save the returned image", pixels, {"output": "out.png"}),
        (ValueError, "has shape", pixels.transpose(2, 0, 1), {}),
        (ValueError, "cannot be combined", pixels, {"gaussian": 0, "defocus": 1}),
        (TypeError, "gausian", pixels, {"gausian": 1}),
        (TypeError, "got list", [[0]], {}),
    ]:
        with pytest.raises(error_class, match=text):
            client.deblur(image, **options)


def test_async_client_runs_concurrent_jobs(server, client, pixels):
    async def run_jobs():
        async with recon.AsyncClient(server.address) as async_client:
            jobs = [async_client.denoise(pixels, noise=0.1, seed=1) for _ in range(3)]
            images = [image for image, _ in await asyncio.gather(*jobs)]
            return await async_client.score(images[-1], expected)

    expected, _ = client.denoise(pixels, noise=0.1, seed=1)
    assert asyncio.run(run_jobs()).psnr == np.inf
