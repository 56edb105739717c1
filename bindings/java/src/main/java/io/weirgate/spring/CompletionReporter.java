package io.weirgate.spring;

import io.weirgate.internal.Hold;
import io.weirgate.internal.HttpDecision;
import jakarta.servlet.AsyncEvent;
import jakarta.servlet.AsyncListener;
import jakarta.servlet.ServletRequest;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import org.springframework.util.StringUtils;

/** Tells the engine how a request ended, if it holds a slot or its outcome counts. */
final class CompletionReporter implements AsyncListener {
    private static final String SIGNED_IN = CompletionReporter.class.getName() + ".signedIn";

    private final Hold hold;
    private final HttpServletRequest request;
    private final HttpServletResponse response;
    private volatile boolean threw;

    /** Sizes are reported only for a {@link CountingRequest} and a {@link CountingResponse}. */
    CompletionReporter(Hold hold, HttpServletRequest request, HttpServletResponse response) {
        this.hold = hold;
        this.request = request;
        this.response = response;
    }

    /** Frees the slots of a request that will not be handled. */
    static void abandon(HttpDecision decided) {
        if (decided.hold() != null) {
            decided.hold().finish(Hold.UNKNOWN, Hold.UNKNOWN, Hold.UNKNOWN, false);
        }
    }

    /** A failure makes the request count as a 401, whatever its status, and no later success undoes that. */
    static void noteSignIn(ServletRequest request, boolean succeeded) {
        request.setAttribute(SIGNED_IN, succeeded && !hasFailedSignIn(request));
    }

    static boolean hasFailedSignIn(ServletRequest request) {
        return Boolean.FALSE.equals(request.getAttribute(SIGNED_IN));
    }

    /** To be called when the handler has returned or thrown. An asynchronous response ends later. */
    void afterHandler(boolean failed) {
        threw = failed;
        if (request.isAsyncStarted()) {
            request.getAsyncContext().addListener(this);
        } else {
            finish();
        }
    }

    private void finish() {
        int status = threw ? HttpServletResponse.SC_INTERNAL_SERVER_ERROR : response.getStatus();
        hold.finish(
                hasFailedSignIn(request) ? HttpServletResponse.SC_UNAUTHORIZED : status,
                request instanceof CountingRequest counted ? counted.bytes() : Hold.UNKNOWN,
                response instanceof CountingResponse counted ? counted.bytes() : Hold.UNKNOWN,
                request.getAttribute(SIGNED_IN) != null || !isPageOrRedirect(status));
    }

    /** A form that is sent back for a blank field is one, so it is no proof that anyone has signed in. */
    private boolean isPageOrRedirect(int status) {
        return status / 100 == 3 || StringUtils.startsWithIgnoreCase(response.getContentType(), "text/html");
    }

    @Override
    public void onComplete(AsyncEvent event) {
        finish();
    }

    @Override
    public void onStartAsync(AsyncEvent event) {
        event.getAsyncContext().addListener(this);
    }

    @Override
    public void onTimeout(AsyncEvent event) {
        // Completion follows.
    }

    @Override
    public void onError(AsyncEvent event) {
        // Completion follows.
    }
}
