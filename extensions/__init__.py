"""Your own projections, models, data set layouts and face encoders. An upgrade never touches this directory.

Each is a Python file here that assigns to one of kinpipe's registries, with the name written out:

    from kinpipe.rppg import METHODS

    METHODS["ratio"] = lambda rgb, fps: rgb[..., 1] / rgb[..., 0]

| Registry                                | Chosen by                             |
| kinpipe.rppg.METHODS                    | rppg.method, `kinpipe pulse --method` |
| kinpipe.models.catalogue.MODELS         | model.name                            |
| kinpipe.datasets.manifest.VIDEO_LAYOUTS | a file of that name in data.root      |
| kinpipe.datasets.photos.PHOTO_LAYOUTS   | a file of that name in faces.roots    |
| kinpipe.faces.encoders.ENCODERS         | faces.encoder, fusion.encoders        |
"""
