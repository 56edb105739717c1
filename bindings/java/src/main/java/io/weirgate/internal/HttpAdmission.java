package io.weirgate.internal;

import io.weirgate.Admission;
import io.weirgate.Decision;
import io.weirgate.Outcome;
import io.weirgate.Refusal;
import io.weirgate.RequestHead;
import io.weirgate.ResponseHeaders;
import java.util.Collection;
import java.util.List;
import java.util.Locale;
import java.util.Objects;

/** An admission as the engine wrote it. */
public final class HttpAdmission implements Admission {
    private static final String EXPOSE = "Access-Control-Expose-Headers";

    private final Engine engine;
    private final RawDecision raw;
    private final RequestHead head;
    private final HttpAdmission earlier;
    private final Decision decision;
    private final Hold hold;

    HttpAdmission(Engine engine, RawDecision raw, RequestHead head, HttpAdmission earlier) {
        this.engine = engine;
        this.raw = raw;
        this.head = head;
        this.earlier = earlier;
        this.decision = new EngineDecision(engine, raw, earlier == null ? null : earlier.decision);
        this.hold = raw.hold() == 0 ? null : new Hold(raw.hold());
    }

    /** This admission or an earlier one, if that engine made it; else null. */
    public HttpAdmission madeBy(Engine wanted) {
        return engine == wanted ? this : earlier == null ? null : earlier.madeBy(wanted);
    }

    @Override
    public Admission earlier() {
        return earlier;
    }

    @Override
    public Decision decision() {
        return decision;
    }

    @Override
    public long waitMs() {
        return raw.waitMs();
    }

    @Override
    public void writeHeaders(ResponseHeaders response) {
        raw.eachHeader((name, value) -> {
            if (!EXPOSE.equals(name)) {
                response.set(name, value);
            } else if (earlier == null || !values(response, name).contains(value)) {
                // The application may expose headers of its own.
                response.add(name, value);
            }
        });
    }

    @Override
    public Refusal refuse(ResponseHeaders response) {
        RawRefusal refusal = engine.refusal(raw.encoded(), header("accept"), header("origin"));
        boolean hasOwnCors = !values(response, "Access-Control-Allow-Origin").isEmpty();
        String contentType = null;
        for (int index = 0; index < refusal.headers().length; index += 2) {
            String name = refusal.headers()[index];
            if (name.equals("Content-Type")) {
                contentType = refusal.headers()[index + 1];
            } else if (!hasOwnCors || !name.startsWith("Access-Control-Allow-")) {
                response.add(name, refusal.headers()[index + 1]);
            }
        }
        return new Refusal(refusal.status(), contentType, refusal.body());
    }

    @Override
    public boolean isOpen() {
        return hold != null;
    }

    @Override
    public boolean countsBytes() {
        return raw.countsBytes();
    }

    @Override
    public void finish(Outcome outcome) {
        if (hold != null) {
            int status = Boolean.FALSE.equals(outcome.signedIn()) ? 401 : outcome.status();
            boolean mayClear = outcome.signedIn() != null || !isPageOrRedirect(outcome);
            hold.finish(status, outcome.requestBytes(), outcome.responseBytes(), mayClear);
        }
    }

    @Override
    public void cancel() {
        if (hold != null) {
            hold.cancel();
        }
    }

    byte[] encoded() {
        return raw.encoded();
    }

    /** Such a response does not prove a sign-in: it may be the form again, sent back for a blank field. */
    private static boolean isPageOrRedirect(Outcome outcome) {
        String type = Objects.toString(outcome.contentType(), "");
        return outcome.status() / 100 == 3 || type.toLowerCase(Locale.ROOT).startsWith("text/html");
    }

    private String header(String name) {
        List<String> values = head.header(name);
        return values == null || values.isEmpty() ? null : values.get(0);
    }

    private static Collection<String> values(ResponseHeaders response, String name) {
        return Objects.requireNonNullElse(response.get(name), List.of());
    }
}
