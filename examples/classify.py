"""Names what an image shows, with ResNet-50.

    pip install 'zimt[hub]' pillow transformers torch onnxscript
    python examples/classify.py photo.jpg

The first run converts the checkpoint to ONNX. Only that needs torch.
"""

import argparse
from pathlib import Path

import numpy as np
import transformers
from PIL import Image, ImageOps

import zimt

RESIZED, CROPPED = 256, 224
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])  # of ImageNet


def convert(checkpoint, path):
    import torch

    model = transformers.AutoModelForImageClassification.from_pretrained(checkpoint).eval()
    torch.onnx.export(model, (torch.zeros(1, 3, CROPPED, CROPPED),), path, dynamo=True, verbose=False)


def pixels_of(path):
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    middle = ImageOps.crop(ImageOps.fit(image, (RESIZED, RESIZED)), (RESIZED - CROPPED) // 2)
    return ((np.float32(middle) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[np.newaxis]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("image", type=Path)
    parser.add_argument("--checkpoint", default="microsoft/resnet-50", help="on the hub, or a folder")
    parser.add_argument("--onnx", type=Path, help="where the converted model is kept; by default, in this folder")
    options = parser.parse_args()

    pixels, path = pixels_of(options.image), options.onnx or Path(f"{Path(options.checkpoint).name}.onnx")
    if not path.exists():
        convert(options.checkpoint, path)
    (logits,) = zimt.compile(path)(pixels)
    weights = np.exp(logits - logits.max())
    labels = transformers.AutoConfig.from_pretrained(options.checkpoint).id2label
    for number in np.argsort(-logits)[:5]:
        print(f"{weights[number] / weights.sum():6.1%}  {labels[number]}")


if __name__ == "__main__":
    main()
