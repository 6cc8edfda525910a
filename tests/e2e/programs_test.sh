#!/usr/bin/env bash
# Drives recon-server, recon and grpcurl as a user would, with the default model.
# usage: programs_test.sh BIN_DIRECTORY TOOLS_DIRECTORY
set -euo pipefail

bin=$1
tools=$2
root=$(cd "$(dirname "$0")/../.." && pwd)
# shellcheck source=tests/e2e/support.sh
source "$root/tests/e2e/support.sh"

get_psnr() { recon score "$1" "$2" | cut -d' ' -f2; }
# expect_psnr_gain BEFORE AFTER DECIBELS
expect_psnr_gain() {
  local before after
  before=$(get_psnr "$1" clean.png) after=$(get_psnr "$2" clean.png)
  awk "BEGIN { exit !($after >= $before + $3) }" || fail "$2: $before -> $after dB, expected +$3"
}

HF_HOME=$PWD/empty HF_HUB_OFFLINE=1 start_server recon-server
"$tools/vips" flatten "$root/tests/e2e/scene.svg" clean.png
shake=(--kernel "$root/scripts/demo/shake.txt" --noise 0.01)

echo "Deblurring and inpainting restore the image deterministically"
recon degrade clean.png -o blurred.png "${shake[@]}" --seed 1
expect 0 '"total_steps":5' recon deblur blurred.png -o sharp.png "${shake[@]}" --previews previews --json
expect_psnr_gain blurred.png sharp.png 8
[[ -s previews/step-0005.jpg ]] || fail "the preview of step 5 is missing"
recon degrade clean.png -o masked.png --box 20,26,22,6 --mask-out mask.png
recon inpaint masked.png -o filled.png --mask mask.png --seed 3
expect_psnr_gain masked.png filled.png 12
recon inpaint --box 20,26,22,6 masked.png -o repeated.png --seed 3
cmp filled.png repeated.png
recon degrade clean.png -o sparse.png --drop 0.5 --mask-out mask.png --seed 1
expect 0 admm recon inpaint sparse.png -o dense.webp --mask mask.png
expect_psnr_gain sparse.png dense.webp 15
expect 0 '"zeta":0.5' recon deblur blurred.png -o dps.jpg --gaussian 1 --solver dps --zeta 0.5 --steps 2 --json
expect 0 "photo (any size)" recon info

echo "Invalid input produces an error message and no output file"
echo "1,nan" >nan.csv
expect 2 "image: is not an image" recon deblur nan.csv -o out.png --gaussian 1
expect 2 'line 1: has "nan"' recon deblur clean.png -o out.png --kernel nan.csv
expect 2 "steps is 999999" recon deblur clean.png -o out.png --gaussian 1 --steps 999999
expect 2 "cannot write missing/out.png" recon deblur clean.png -o missing/out.png --gaussian 1
expect 2 "cannot read absent.png" recon deblur absent.png -o out.png --gaussian 1
expect 2 "is also an input" recon deblur clean.png -o ./clean.png --gaussian 1
expect 2 "--zeta: is not a setting" recon deblur clean.png -o out.png --gaussian 1 --solver admm --zeta 1
expect 2 "--box: is 1,2,3;" recon inpaint --box 1,2,3 clean.png -o out.png
expect 2 "--mask" recon inpaint clean.png -o out.png
[[ ! -e out.png && -z $(find . -name '*.part') ]] || fail "a failed command left a file"
expect 1 "no such file or directory" "$bin/recon-server" --model ./absent --metrics-listen 127.0.0.1:0

echo "Ctrl-C cancels the job"
env -i "$bin/recon" deblur blurred.png -o out.png --gaussian 1 --steps 10000 --server "$address" &
client_pid=$!
wait_until has_metric "recon_jobs_running 1"
kill -INT $client_pid
wait $client_pid && code=0 || code=$?
[[ $code == 130 && ! -e out.png ]] || fail "Ctrl-C gave exit code $code"
wait_until has_metric 'recon_jobs_total{outcome="cancelled",solver="admm",task="deblur"} 1'

echo "grpcurl runs a job using server reflection"
grpcurl() { "$tools/grpcurl" -plaintext "$@"; }
expect 0 '"SERVING"' grpcurl -d '{"service": "recon.v1.Reconstructor"}' "$address" grpc.health.v1.Health/Check
grpcurl -d "{\"image\": {\"file\": \"$(base64 -w0 masked.png)\"}, \"seed\": 3, \"degradation\":
    {\"mask\": {\"box\": {\"x\": 20, \"y\": 26, \"width\": 22, \"height\": 6}}}}" \
  "$address" recon.v1.Reconstructor/Reconstruct |
  sed -n 's/.*"image_part": "\(.*\)".*/\1/p' | base64 -d | cmp - filled.png

echo "The metrics match the jobs"
for line in 'recon_jobs_total{outcome="ok",solver="guided_fill",task="inpaint"} 3' \
  'recon_jobs_total{outcome="invalid",solver="none",task="deblur"} 3' 'recon_steps_total{solver="dps"} 2' \
  'recon_step_duration_seconds_count{solver="guided_fill"} 18' 'recon_queue_wait_seconds_count 7' \
  'recon_job_duration_seconds_count{solver="admm",task="deblur"} 1' 'recon_queue_depth 0'; do
  expect 0 "$line" fetch_metrics
done

echo "Boxes combine and grow, and the used mask repeats the job"
recon inpaint --box 20,26,22,6 --box 2,2,3,3 --dilate 1 masked.png -o boxes.png --mask-out used.png --seed 3
recon inpaint --mask used.png masked.png -o repeated.png --seed 3
cmp boxes.png repeated.png || fail "the mask from --mask-out does not repeat the job"
expect 0 '"missing_pixel_count":217' recon inpaint --mask used.png masked.png -o repeated.png --json
expect 0 "detected 0 damaged pixels; guided-fill" recon inpaint --detect --noise 0.02 blurred.png -o repeated.png
expect 0 "no damage detected" recon inpaint --detect blurred.png -o repeated.png

echo "The other tasks restore the image too"
recon degrade clean.png -o noisy.png --noise 0.1 --seed 1
recon denoise noisy.png -o denoised.png
expect_psnr_gain noisy.png denoised.png 8
for blur in --motion=9,30 --defocus=3; do
  recon degrade clean.png -o degraded.png $blur
  recon deblur degraded.png -o deblurred.png $blur --quality fast
  expect_psnr_gain degraded.png deblurred.png 4
done
recon degrade clean.png -o small.png --factor 2
"$tools/vips" resize small.png cubic.png 2
recon upscale small.png -o large.png --factor 2 --noise 0
expect_psnr_gain cubic.png large.png 2
expect 0 "does not fit" recon deblur noisy.png -o out.png --gaussian 2 --noise 0.01 --steps 2
"$tools/vips" bandjoin_const small.png alpha.png 128
recon upscale alpha.png -o alpha-upscaled.png --factor 3 --steps 1
expect 0 "105x90 uchar, 4 bands" "$tools/vipsheader" alpha-upscaled.png

echo "Blur estimation and pipes work, and an invalid file does not stop a batch"
"$tools/vips" resize clean.png big.png 2 --kernel nearest
recon degrade big.png -o - --motion 9,0 --noise 0.005 --seed 1 >motion.png
recon deblur - -o - --region 30,30,40,40 --steps 1 <motion.png 2>stderr.log >piped.png
expect 0 "estimated --motion" cat stderr.log
expect 0 "140x" "$tools/vipsheader" piped.png
"$tools/vips" crop "$root/.cache/samples/astronaut.png" photo.png 120 20 256 256
recon degrade photo.png -o shaken.png "${shake[@]}" --seed 1
expect 0 " kernel; admm" recon deblur shaken.png -o blind.png --kernel-out kernel.csv --steps 1
recon deblur shaken.png -o repeated.png --kernel kernel.csv --noise-model camera --steps 1
cmp blind.png repeated.png || fail "the saved kernel gives a different result"
tac kernel.csv | while IFS= read -r row; do tr , '\n' <<<"$row" | tac | paste -sd,; done >rotated.csv
expect 0 "rotated by 180 degrees" recon deblur shaken.png -o out.png --kernel rotated.csv --steps 1
expect 2 "are the same file" recon deblur shaken.png -o out.png --kernel-out ./out.png
mkdir inputs && cp small.png inputs/a.png && cp alpha.png inputs/c.png && head -c 200 small.png >inputs/b.png
expect 2 "inputs/b.png: image: the image file is damaged" recon denoise inputs -o outputs --format npy
[[ -s outputs/a.npy && -s outputs/c.npy && ! -e outputs/b.npy ]] || fail "the batch outputs are incorrect"
expect 2 "is also an input" recon denoise inputs -o inputs
expect 2 "have the same output path" recon denoise inputs/a.png outputs/a.npy -o colliding --format png
expect 2 "marks no pixel" recon inpaint alpha.png -o out.png --mask-from-alpha

echo "Samples differ, and the study writes its report"
recon inpaint masked.png -o mean.png --box 20,26,22,6 --samples 2 --steps 4
[[ -s mean.png && -s mean-std.png && -s mean-2.png ]] || fail "an output of --samples is missing"
expect 1 differ cmp mean-1.png mean-2.png
expect 0 "4 steps" recon sample -o sampled.png --steps 4
mkdir scenes && cp small.png scenes/
recon compare scenes -o study --steps 3
expect 0 '"small.png",blur,dps,dps,3,' cat study/results.csv
expect 0 "step 3 of 3" cat study/report.html
cp nan.csv scenes/invalid.png
expect 2 "the study is incomplete" recon compare scenes -o variants --tasks blur --steps 2 --seed 5 \
  --method dps:zeta=-1 --method dps:zeta=0.5
expect 0 '"dps:zeta=-1",,,,,,,"' cat variants/results.csv
recon deblur variants/images/small.png/blur-input.png -o repeated.png --gaussian 1 --noise 0.025 \
  --solver dps --zeta 0.5 --steps 2 --seed 5
cmp repeated.png variants/images/small.png/blur-dps,zeta=0.5.png

echo "SIGTERM stops the server, and the client reports it as unavailable"
kill -TERM "$server_pid"
wait "$server_pid" || fail "the server exited with $?"
expect 3 "no server is serving at $address" recon info
