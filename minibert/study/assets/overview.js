// In the corner of a long map: the whole head, with a frame around the part that is in view.

// That part, in tokens.
function inView() {
  const map = $("map");
  const { top, left, right } = covered();
  return {
    top: map.scrollTop / cellSize,
    left: map.scrollLeft / cellSize,
    height: Math.min(count, (map.clientHeight - top) / cellSize),
    width: Math.min(count, (map.clientWidth - left - right) / cellSize),
  };
}

function drawOverview(head) {
  paint($("small-heat"), head, $("corner").offsetWidth - 10, accent());
}

function drawFrame() {
  for (const [side, tokens] of Object.entries(inView())) $("frame").style[side] = percent(tokens / count);
}

function moveFrame(event) {
  if (event.buttons !== 1) return; // Neither a finger nor the left button is down.
  const box = $("overview").getBoundingClientRect();
  const row = (count * (event.clientY - box.top)) / box.height;
  const column = (count * (event.clientX - box.left)) / box.width;
  const { height, width } = inView();
  $("map").scrollTo((column - width / 2) * cellSize, (row - height / 2) * cellSize);
}

$("map").onscroll = drawFrame;
$("overview").onpointerdown = $("overview").onpointermove = moveFrame;
