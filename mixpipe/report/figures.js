for (const picture of document.querySelectorAll(".figures img")) {
  picture.onclick = () => picture.parentElement.classList.toggle("enlarged");
}

document.querySelectorAll(".film").forEach(async (film) => {
  const [canvas, slider, button, position] = ["canvas", "input", "button", "output"].map(
    (name) => film.querySelector(name));
  const layers = await Promise.all(JSON.parse(film.querySelector("script").textContent).map(
    (address) => new Promise((resolve) => {
      const layer = new Image();
      layer.onload = layer.onerror = () => resolve(layer);
      layer.src = address;
    })));
  canvas.width = layers[0].naturalWidth;
  canvas.height = layers[0].naturalHeight;
  let painted = 0, timer = null;

  // A layer holds only what changed, so going back means painting from the first again.
  function show(frame) {
    if (frame < painted) painted = 0;
    for (; painted <= frame; painted++) canvas.getContext("2d").drawImage(layers[painted], 0, 0);
    slider.value = frame;
    position.value = `${frame + 1} / ${layers.length}`;
  }
  function pause() {
    clearInterval(timer);
    timer = null;
    button.textContent = "Play";
  }
  const atEnd = () => painted === layers.length;

  slider.oninput = () => { pause(); show(slider.valueAsNumber); };
  button.onclick = () => {
    if (timer) return pause();
    if (atEnd()) show(0);
    button.textContent = "Pause";
    timer = setInterval(() => (atEnd() ? pause() : show(painted)), 250);
  };
  show(layers.length - 1);
  slider.disabled = button.disabled = false;
});
