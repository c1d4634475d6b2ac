"""Our models as an MLServer runtime."""

from mlserver import MLModel
from mlserver.codecs import NumpyCodec, StringCodec
from mlserver.types import InferenceResponse

from benchmarks.serving.bare import hosted


class Hosted(MLModel):
    async def load(self):
        self.answer = hosted(self.name)
        return True

    async def predict(self, payload):
        columns = {
            each.name: StringCodec.decode_input(each)[0]
            if each.datatype == "BYTES"
            else NumpyCodec.decode_input(each)
            for each in payload.inputs
        }
        outputs = [
            StringCodec.encode_output(name, [value], use_bytes=False)
            if isinstance(value, str)
            else NumpyCodec.encode_output(str(name), value)
            for name, value in self.answer(columns).items()
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)
