package webhook

func distribution() sender {
	return sender{
		routes:         []string{"registry", "distribution", "gitlab"},
		decode:         decodeDistribution,
		retriesForever: true,
	}
}

// registryEvent is distribution's event, which ACR and Event Grid use too.
type registryEvent struct {
	Action  jsonString
	Request struct{ Host jsonString }
	Target  struct{ Repository, Tag, Digest jsonString }
}

// event must pass over pulls: each of Skeg's own polls causes one, with a tag.
func (r registryEvent) event() event {
	switch {
	case r.Action != "" && !r.Action.is("push"):
		return notPush("action", r.Action)
	case r.Target.Repository == "":
		return missingField("target.repository")
	}
	return pushAt(r.Request.Host, r.Target.Repository, r.Target.Tag, r.Target.Digest)
}

func decodeDistribution(doc []byte) ([]event, error) {
	body, err := unmarshal[struct{ Events []registryEvent }](doc)
	if err != nil {
		return nil, err
	}
	if body.Events == nil {
		return nil, missingField("events").err
	}
	var events []event
	for _, r := range body.Events {
		events = append(events, r.event())
	}
	return events, nil
}
